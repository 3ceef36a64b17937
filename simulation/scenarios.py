"""The questions that a team asks before it adopts online learning. To add one, add an entry to `SCENARIOS`."""

from dataclasses import dataclass, field, replace
from typing import Any

from .advice import Rule
from .stream import ClickStream


@dataclass(frozen=True)
class Learner:
    """One way to learn the stream. By default it learns each batch as soon as it has predicted it."""

    title: str
    settings: dict[str, Any] = field(default_factory=dict)  # top-level keys of the spec
    every: int = 1  # it gathers examples, and learns them each time this many have come
    is_frozen: bool = False  # it learns nothing after the warm-up
    wait: float = 0  # it waits this many seconds for each click, and learns a later one as a non-click
    is_reference: bool = False  # it is there for comparison, and cannot be picked


@dataclass(frozen=True)
class Scenario:
    """A question, the learners whose scores on `rows` examples of a stream answer it, and the rule that picks one.

    Every learner takes in the first `warm_up` examples as they come. Otherwise one that learns late would be scored
    on a model that had learned nothing, which no running system is.
    """

    question: str
    stream: ClickStream
    learners: list[Learner]
    rule: Rule = Rule.LOWEST_LOSS
    warm_up: int = 0
    rows: int = 50_000

    def with_rows(self, rows: int) -> "Scenario":
        """Return the scenario at another length. A sudden shift stays at the same fraction of the run."""
        shift_at = self.stream.shift_at and self.stream.shift_at * rows // self.rows
        return replace(self, rows=rows, stream=replace(self.stream, shift_at=shift_at))


_SMALL = ClickStream(users=500, items=300)
_CHURNING = replace(_SMALL, user_lifetime=20_000, item_lifetime=4_000, popularity=0.3)
_LONG_TAILED = replace(_SMALL, users=50_000, items=20_000, popularity=1.05)
_NO_COUNTS = {"counts": False}

SCENARIOS = {
    "drift": Scenario(
        "Tastes drift, and change at once halfway. What does learning online gain over a model that is not kept up?",
        replace(_SMALL, drift_rows=40_000, shift_at=25_000),
        [
            Learner("online"),
            Learner("refreshed every 10,000", every=10_000),
            Learner("frozen at 10,000", is_frozen=True),
        ],
        warm_up=10_000,
    ),
    "ttl": Scenario(
        "IDs die, and half are given to someone new. What does forgetting save, and what does it cost?",
        replace(_CHURNING, recycling=0.5),
        [Learner("never forgets"), *(Learner(f"ttl {ttl}", {"ttl": ttl}) for ttl in ("10m", "3m", "30s"))],
        Rule.SMALLEST,
    ),
    "min-count": Scenario(
        "Most IDs come once or twice. How many rows does min_count save, and at what loss?",
        _LONG_TAILED,
        [Learner(f"min_count {count}", {"min_count": count}) for count in (1, 2, 5, 50)],
        Rule.SMALLEST,
    ),
    "collisions": Scenario(
        "What does a row of its own for each ID gain over a hashed table?",
        replace(_SMALL, users=3000, items=2000),
        [
            Learner("a row for each ID", _NO_COUNTS),
            *(Learner(f"hashed into {size}", {"mode": "hash", "budget": size}) for size in ("400KB", "40KB", "4KB")),
        ],
        Rule.SMALLEST,
    ),
    "delay": Scenario(
        "Clicks come a minute late on average. Learn at once and miss some, or wait and fall behind?",
        replace(_SMALL, drift_rows=20_000, click_delay=60),
        [Learner("no delay", is_reference=True), *(Learner(f"waits {wait} s", wait=wait) for wait in (20, 200, 1500))],
        warm_up=10_000,
    ),
    "stream": Scenario("How near to the truth does one online learner come?", ClickStream(), [Learner("online")]),
}
