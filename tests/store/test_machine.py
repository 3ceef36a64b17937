"""Any order of calls agrees with a dictionary. `make soak` runs it for much longer."""

import os

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from .rows import EXACT, ids, level, push

SOAK = int(os.environ.get("SOAK_EXAMPLES", 0))
TTL, MIN_COUNT = 100, 2
NUMBERS = st.lists(st.integers(0, 11), max_size=8)
HANDLE = st.integers(0, 1)


class Life(RuleBasedStateMachine):
    def __init__(self, places):
        super().__init__()
        self.places = places
        first = places(time="t", ttl=f"{TTL}s", min_count=MIN_COUNT, **EXACT)
        self.handles = [first, places.again(first, cache=0)]
        self.now, self.rows, self.waiting, self.requests = 1000, {}, {}, set()
        push(first, [], time=self.now)

    def alive(self, table, number):
        value, seen = table.get(number, (0, -TTL))
        return value if self.now - seen < TTL else 0

    @rule(
        handle=HANDLE,
        numbers=NUMBERS,
        wait=st.sampled_from([0, 0, 5, 40, 95]),
        request=st.none() | st.text("ab", min_size=1, max_size=1),
    )
    def update(self, handle, numbers, wait, request):
        applied = push(self.handles[handle], ids(*numbers), time=self.now + wait, request_id=request)
        assert applied.repeated == (request in self.requests)
        if applied.repeated:
            return
        self.requests.add(applied.request_id)
        self.now += wait
        for number in set(numbers):
            count = numbers.count(number) + self.alive(self.waiting, number)
            self.waiting.pop(number, None)
            if self.alive(self.rows, number) or count >= MIN_COUNT:
                self.rows[number] = self.alive(self.rows, number) + numbers.count(number), self.now
            else:
                self.waiting[number] = count, self.now

    @rule(handle=HANDLE, numbers=NUMBERS)
    def lookup(self, handle, numbers):
        assert level(self.handles[handle], ids(*numbers)) == [self.alive(self.rows, number) for number in numbers]
        for number in numbers:
            if (value := self.alive(self.rows, number)) and self.now - self.rows[number][1] > TTL / 10:
                self.rows[number] = value, self.now

    @rule(handle=HANDLE, numbers=NUMBERS)
    def erase(self, handle, numbers):
        self.handles[handle].erase(ids(*numbers))
        for number in numbers:
            self.rows.pop(number, None)
            self.waiting.pop(number, None)

    @rule(handle=HANDLE)
    def sweep(self, handle):
        self.handles[handle].sweep()
        stats = self.handles[1 - handle].stats()
        counts = [
            np.count_nonzero([self.alive(table, number) for number in table]) for table in (self.rows, self.waiting)
        ]
        assert [stats.rows, stats.waiting] == counts

    @rule(handle=HANDLE)
    def compact(self, handle):
        if self.places.kind != "http":
            self.handles[handle].compact()

    @rule(handle=HANDLE)
    def reopen(self, handle):
        if self.places.kind != "memory":
            self.handles[handle].close()
            self.handles[handle] = self.places.again(self.handles[handle], cache=0 if handle else "1MB")

    @invariant()
    def explanation_agrees(self):
        state = self.handles[0].explain(ids(0)[0]).state
        assert (state == "trained", state == "not admitted") == (
            self.alive(self.rows, 0) > 0,
            self.alive(self.waiting, 0) > 0,
        )

    def teardown(self):
        self.places.close()


def test_store_agrees_with_a_dictionary(new_store):
    seeded = settings(max_examples=SOAK or 8, stateful_step_count=200 if SOAK else 40, derandomize=not SOAK)
    run_state_machine_as_test(lambda: Life(new_store), settings=seeded)
