"""The processes of `fidstore train --workers N`, or of the same command under torchrun.

Rank 0 runs the job as a single process would, and leads the others. Without torchrun it starts them itself, before it
imports anything slow. Each says on stdout when it is ready, and then reads from stdin where to meet.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from ...common.errors import InputError, RankFailed

if TYPE_CHECKING:
    from ...ctr import Trainer
    from ...ctr.training.workers.leader import Leader
    from ...featurizer.files import Helpers

MAX_WORKERS = 256
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_EXIT_SECONDS = 30
_LOST_THE_OTHERS = 3  # the exit status of a worker that ends because another has


class Workers:
    """Rank 0's view of the job's processes. It owns those that it started, and ends them on exit.

    With a count of 1, or no arguments, there are no others, and nothing here has any effect.
    """

    def __init__(self, count: int = 1, store: str = "", device: str = "cpu", model: str | None = None) -> None:
        self.count = (_torchrun_size() or count) if store else 1
        self._store = store
        self._device = device
        self._model = model
        self._processes: list[subprocess.Popen[bytes]] = []
        self._leader: Leader | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        if self.count > 1:
            _check_store(self._store)
        if self.count > 1 and not _torchrun_size():
            # A worker inherits this mask, so a Ctrl-C while it starts waits until it has a handler.
            earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            try:
                command = [sys.executable, "-P", "-m", __name__]
                for _ in range(1, self.count):
                    self._processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
        return self

    def join(self, stop: threading.Event) -> None:
        """Wait for the other ranks. From now on `stop` is set if one of them is asked to stop, or is lost."""
        if self.count == 1:
            return
        from ...ctr.ranks.meeting import meet
        from ...ctr.training.workers.leader import Leader

        file = self._invite() if self._processes else None
        groups = self._resources.enter_context(meet(0, self.count, file))
        self._leader = self._resources.enter_context(Leader(groups, stop))

    def _invite(self) -> str:
        file = str(Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="fidstore-")), "meeting"))
        for rank, process in enumerate(self._processes, start=1):
            assert process.stdin is not None
            assert process.stdout is not None
            if not process.stdout.readline():
                process.wait()
                raise RankFailed(f"Worker {rank} did not start.")
            invitation = {"rank": rank, "size": self.count, "file": file, "store": self._store, "device": self._device}
            invitation["model"] = self._model
            process.stdin.write(json.dumps(invitation).encode())
            process.stdin.close()
        return file

    @property
    def shards(self) -> int | None:
        """The number of shards to create a store with, or None for its default."""
        if self.count == 1 or self._store.lower().startswith("memory://"):
            return None
        if "+cluster://" not in self._store.lower():
            return self.count
        from ...store.backends.redis.server import CLUSTER_SHARDS

        return -(-CLUSTER_SHARDS // self.count) * self.count

    @property
    def helpers(self) -> "Helpers | None":
        """The ranks that parse and featurize their share of a file."""
        return self._leader.parsers if self._leader else None

    def lead(self, trainer: "Trainer", notice: Callable[[str], None]) -> None:
        """Have the trainer share each batch among all ranks."""
        if self._leader is not None:
            self._leader.lead(trainer, notice)

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        failure = error or (self._leader.failure if self._leader else None)
        try:
            self._resources.close()
        finally:
            deaths = self._end_processes(wait=self._leader is not None and self._leader.has_dismissed)
        if isinstance(failure, RankFailed):
            cause = " ".join(deaths) or str(failure)
            raise RankFailed(
                f"{cause.rstrip('.')}. The job has stopped. "
                "Run the same command again, with any number of workers, to go on from where it was."
            ) from None

    def _end_processes(self, wait: bool) -> list[str]:
        """End the workers that this process started. Return a sentence for each that had died by itself."""
        deaths = []
        for rank, process in enumerate(self._processes, start=1):
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(_EXIT_SECONDS if wait else 0.2)
                if status < 0:
                    deaths.append(f"Worker {rank} was killed by signal {-status}.")
                elif status not in (0, _LOST_THE_OTHERS):
                    deaths.append(f"Worker {rank} failed with status {status}.")
            process.kill()
            with suppress(BrokenPipeError), process:  # which closes its pipes, and waits
                pass
        return deaths


def follow_under_torchrun(store: str, device: str, model: str | None = None) -> bool:
    """If torchrun started this process as another rank than 0, work for rank 0 until the job ends, and return True."""
    size = _torchrun_size()
    if size is None or os.environ["RANK"] == "0":
        return False
    _check_store(store)
    _follow(_stop_on_signal(), int(os.environ["RANK"]), size, None, store, device, model)
    return True


def _torchrun_size() -> int | None:
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return None
    rank = os.environ["RANK"]
    size = os.environ["WORLD_SIZE"]
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise InputError("RANK and WORLD_SIZE should be whole numbers, and RANK the smaller, as torchrun sets them.")
    return int(size) if int(size) > 1 else None


def _check_store(store: str) -> None:
    if store.lower().startswith(("http://", "https://")):
        raise InputError("Several workers cannot train over HTTP. Give the folder or the Redis that the service uses.")
    size = _torchrun_size()
    if size and "://" not in store and os.environ.get("LOCAL_WORLD_SIZE", str(size)) != str(size):
        raise InputError("A folder cannot be shared between hosts. Give a Redis as --store.")


def _stop_on_signal() -> threading.Event:
    """A worker that is asked to stop tells rank 0, which ends the job after its batch."""
    stop = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, frame: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    return stop


def _follow(
    stop: threading.Event, rank: int, size: int, file: str | None, store: str, device: str, model: str | None
) -> None:
    from ...ctr.ranks.meeting import meet
    from ...ctr.training.workers.follower import follow

    with meet(rank, size, file) as groups:
        follow(groups, store, device, stop, model)


def _work_for_parent() -> None:
    import gc
    from importlib import import_module

    stop = _stop_on_signal()
    gc.set_threshold(50_000)  # as the command itself does
    import_module("...ctr.training.workers.follower", __package__)
    try:
        os.write(sys.stdout.fileno(), b"ready\n")
        invitation = sys.stdin.read()
        if invitation:
            _follow(stop, **json.loads(invitation))
    except (BrokenPipeError, RankFailed):
        os._exit(_LOST_THE_OTHERS)  # rank 0 says what happened
    os._exit(0)  # the store is closed, and rank 0 need not wait for Python to unload torch


if __name__ == "__main__":
    _work_for_parent()
