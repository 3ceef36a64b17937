"""Whether this process may compute with polars.

A forked process, such as a DataLoader's worker, inherits polars' thread pool without its threads. Whatever is handed
to that pool waits for ever, and polars cannot restart it. So after a fork the featurizer copies polars' columns into
Python lists, which needs no pool, and reads those. The FIDs are the same. pyarrow restarts its own pools after a fork.
"""

import multiprocessing
import os

# A worker may import this module only after it was forked, too late for the hook below.
_forked = multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"


def polars_is_usable() -> bool:
    return not _forked


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_note_fork)
