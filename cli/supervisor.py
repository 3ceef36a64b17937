"""Runs the learner as a child process, and starts it again whenever it ends.

The child's stdin is a pipe that the parent holds open and never writes to. When the parent closes it, or dies in any
way, the child reads the end of its input, and stops as it would on SIGTERM. This module is also the child's program.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0
_STEADY_SECONDS = 30.0  # a learner that has run this long was not failing at its start
_STOP_SECONDS = 8.0  # for the learner to finish its batch and publish


@contextmanager
def supervised_learner(store: str, name: str, options: Sequence[str], report: Callable[[str], None]) -> Iterator[None]:
    """Keep `fidstore train --feedback --standby OPTIONS` running. `report` gets each line that it prints on stderr."""
    # The store's URL may hold a password, and every user can read a command line. A spec file may be out of date.
    variables = {key: value for key, value in os.environ.items() if key != "FIDSTORE_SPEC"}
    variables |= {"FIDSTORE_STORE": store, "FIDSTORE_NAME": name}
    command = [sys.executable, "-P", "-m", __name__, "train", "--feedback", "--standby", *options]
    read_end, write_end = os.pipe()
    stopping = threading.Event()

    def run_once() -> int:
        # In a session of its own it does not get the terminal's Ctrl-C too. A second signal would cut its stop short.
        with subprocess.Popen(
            command,
            env=variables,
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as learner:
            report(f"The learner has started, as process {learner.pid}.")
            for line in learner.stderr or ():
                if line.strip():
                    report(line.rstrip())
        return learner.returncode

    thread = threading.Thread(target=_keep_running, args=(run_once, stopping, report), name="fidstore-supervisor")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        os.close(write_end)
        thread.join()
        os.close(read_end)


def _keep_running(run_once: Callable[[], int], stopping: threading.Event, report: Callable[[str], None]) -> None:
    pause = _FIRST_PAUSE_SECONDS
    while not stopping.is_set():
        started = time.monotonic()
        try:
            ending = f"ended with status {run_once()}"
        except OSError as error:
            ending = f"could not start: {error.strerror}"
        if stopping.is_set():
            return
        if time.monotonic() - started > _STEADY_SECONDS:
            pause = _FIRST_PAUSE_SECONDS
        report(f"The learner {ending}. It starts again in {pause:g} s.")
        stopping.wait(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _stop_with_parent() -> None:
    os.read(0, 1)  # not through sys.stdin, whose lock the interpreter needs when it exits
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    from . import main

    threading.Thread(target=_stop_with_parent, name="fidstore-parent", daemon=True).start()
    main()
