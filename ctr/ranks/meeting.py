"""How the ranks of a training job find each other."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import torch.distributed as distributed

from ...common.errors import RankFailed
from .group import Ranks

SILENT_SECONDS = 120  # a rank that does not answer for this long is taken for dead
_MEETING_SECONDS = 600
_INTERFACE = "GLOO_SOCKET_IFNAME"


class Groups(NamedTuple):
    """Two process groups of the same ranks. Each is used by one thread at a time, so its collectives stay in order."""

    learning: Ranks
    parsing: Ranks


@contextmanager
def meet(rank: int, size: int, file: str | None) -> Iterator[Groups]:
    """Join a job over Gloo: on the loopback interface through `file`, or else as torchrun's variables say."""
    store = None if file is None else distributed.FileStore(file, size)  # pyright: ignore[reportPrivateImportUsage]
    seconds = _MEETING_SECONDS if file is None else SILENT_SECONDS
    try:
        with _on_loopback(file is not None):
            distributed.init_process_group("gloo", None, timedelta(seconds=seconds), size, rank, store)
            groups = [distributed.new_group(timeout=timedelta(seconds=SILENT_SECONDS)) for _ in Groups._fields]
    except (RuntimeError, ValueError) as error:
        raise RankFailed(f"Rank {rank} could not reach the other ranks: {str(error).splitlines()[0]}") from None
    try:
        yield Groups(*map(Ranks, groups))
    finally:
        distributed.destroy_process_group()


@contextmanager
def _on_loopback(wanted: bool) -> Iterator[None]:
    """Gloo has no authentication, and would otherwise listen on the address of the host's name."""
    earlier = os.environ.get(_INTERFACE)
    if wanted:
        os.environ[_INTERFACE] = "lo0" if sys.platform == "darwin" else "lo"
    try:
        yield
    finally:
        if earlier is None:
            os.environ.pop(_INTERFACE, None)
        else:
            os.environ[_INTERFACE] = earlier
