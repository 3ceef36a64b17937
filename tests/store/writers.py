"""Writer processes whose updates add up to a known sum."""

import sys
from pathlib import Path

import numpy as np

from fidstore.store import open_store

from ..conftest import make_spec
from ..servers import running, wait_until
from .rows import EXACT, ids, level

# Update number N of a writer has the request id "writer-N", so a writer that is started again finishes its own work.
WRITER = """
import sys, time
import numpy as np
from fidstore.store import StoreUnavailable, open_store
from fidstore.store.backends.redis import backend
from fidstore.store.shard import compaction
url, writer, first, last = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
compaction.COMPACT_AT_BYTES = 200_000
backend._SCRIPT_BYTES *= writer % 2  # every other writer sends and reads entries as it would large ones

def until_it_works(call):
    for _ in range(2000):
        try:
            return call()
        except StoreUnavailable:
            time.sleep(0.02)
    sys.exit("the store stayed away")

store = until_it_works(lambda: open_store(url, cache="20KB"))
for step in range(first, last):
    fids = np.random.default_rng([writer, step]).integers(2000, size=40) + (1 << 48)
    until_it_works(lambda: store.update(fids, -np.ones((40, 4)), request_id=f"{writer}-{step}"))
    print(step + 1, flush=True)
"""


class Writers:
    def __init__(self, stack, url, count, updates):
        self._stack, self._url, self._updates = stack, url, updates
        self.processes = [self._start(writer, 0) for writer in range(count)]

    def _start(self, writer, first):
        with Path(f"writer{writer}.txt").open("a") as output:
            command = [sys.executable, "-c", WRITER, self._url, writer, first, self._updates]
            return self._stack.enter_context(running(command, stdout=output))

    def done(self, writer):
        return int(["0", *Path(f"writer{writer}.txt").read_text().split()][-1])

    def wait_for(self, share):
        wait_until(lambda: self.done(0) >= share * self._updates, 200)

    def kill_and_restart(self, writer):
        self.processes[writer].kill()
        self.processes[writer].wait()
        self.processes[writer] = self._start(writer, self.done(writer))

    def assert_exact_sum(self, url=None):
        assert [process.wait(200) for process in self.processes] == [0] * len(self.processes)
        seeds = ([writer, step] for writer in range(len(self.processes)) for step in range(self._updates))
        expected = np.bincount(np.ravel([np.random.default_rng(seed).integers(2000, size=40) for seed in seeds]))
        with open_store(url or self._url) as store:
            assert level(store, ids(*range(2000))) == expected.tolist()


def created(url):
    open_store(url, make_spec(**EXACT)).close()
    return url
