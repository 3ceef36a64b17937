"""Admits requests by the memory that they will need.

A small body can ask for a great deal: context is repeated over the rows, crosses multiply, and sequences are padded.
So every step of a call says what it is about to allocate (`costs.py` has the estimates), and is refused beforehand.

A worker has two budgets. Bodies count against one, from their first byte until their call has ended. What calls
build counts against the other, until the caller has read the reply. They are separate so that bodies which wait
can never take the memory that the running call needs to finish.
"""

import threading
from collections.abc import Callable

import pyarrow as pa

from ..common.errors import LimitError, StoreUnavailable

BODY_BUDGET_BYTES = 300_000_000
WORK_BUDGET_BYTES = 650_000_000
SMALL_BYTES = 4_000_000  # a request that holds no more than this is small
_SMALL_RESERVE_BYTES = 30_000_000  # past the end of a budget, so that large requests never shut out small ones
_TRIM_BYTES = 100_000_000
ROOM_SECONDS = 10  # how long a call waits for other calls to give memory back


class Overloaded(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("The service has too much to do. Nothing was changed; try again soon.")


class Outgrown(Exception):
    """The call needs more memory than its lane allows. It has changed nothing, and starts again in a larger lane."""

    def __init__(self, needed_bytes: int) -> None:
        self.needed_bytes = needed_bytes


class Budget:
    """A number of bytes that requests share. `used` is the sum of what their tickets hold. Threads may share one."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self._lock = threading.Lock()
        self._released = threading.Condition(self._lock)

    def acquire(self, size: int, *, small: bool, wait_seconds: float) -> None:
        most_used = self.capacity - size + (_SMALL_RESERVE_BYTES if small else 0)
        with self._lock:
            if self.used > most_used and not self._released.wait_for(lambda: self.used <= most_used, wait_seconds):
                raise Overloaded
            self.used += size

    def release(self, size: int) -> None:
        with self._lock:
            self.used -= size
            self._released.notify_all()


class Ticket:
    """What one request holds of a budget, and what its call and the dispatcher tell each other.

    The dispatcher sets `lane_bytes`, `wait_seconds`, `give_way` and `asked_at`. A lookup may leave a `renew` for it to
    run. Only one thread uses a ticket at a time.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.held = 0
        self.lane_bytes = budget.capacity
        self.wait_seconds = 0.0
        self.give_way: Callable[[], None] | None = None
        self.asked_at: int | None = None
        self.renew: Callable[[], None] | None = None

    def take(self, size: int) -> None:
        """Call this before allocating `size` more bytes. It raises if they may not be allocated."""
        self.between_steps()
        self.hold(self.held + size)

    def between_steps(self) -> None:
        """Let a large call pause for small ones. `take` does so too. No lock may be held."""
        if self.give_way is not None:
            self.give_way()

    def hold(self, total: int) -> None:
        """Hold `total` bytes from now on, which may be more or fewer than before."""
        if total > self._budget.capacity:
            raise LimitError(
                f"This request would need more than {self._budget.capacity // 10**6:,} MB of memory in the service. "
                "Send fewer rows or FIDs at a time, or shorter lists."
            )
        if total > self.lane_bytes:
            raise Outgrown(total)
        if total > self.held:
            self._budget.acquire(total - self.held, small=total <= SMALL_BYTES, wait_seconds=self.wait_seconds)
            if self.held <= _TRIM_BYTES < total:
                _trim_allocators()
        elif total < self.held:
            self._budget.release(self.held - total)
        self.held = total

    def release(self) -> None:
        self.hold(0)

    def for_group(self, most_bytes: int) -> "Ticket":
        """Return another ticket on the same budget, for work that several requests share. It waits for no room."""
        ticket = Ticket(self._budget)
        ticket.lane_bytes = most_bytes
        return ticket


def _trim_allocators() -> None:
    """Give the system the memory that earlier calls freed. Allocators keep it, and other threads cannot reuse it."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # which trims malloc's heaps, NumPy's too
