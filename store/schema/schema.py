"""Everything that is derived from a namespace's stored spec, and the rules for changing that spec on live data."""

from typing import Any

from ...common.errors import SpecMismatch, quote
from ...featurizer import Spec
from ...featurizer.spec.slot import STORAGE_KEYS
from ..modes.router import Router
from ..optimizers import OPTIMIZERS
from ..rows.layout import Layout
from .document import Difference, Document, differences, listed

# The keys that may change on live data, at the top level or in a slot.
_READING_KEYS = ("label", "weight", "group", "time_format", "decimal", "separator", "encoding", "column")
_CHANGEABLE_KEYS = frozenset(("ttl", "min_count", "join_window", "join_budget", *_READING_KEYS))


class Schema:
    """A stored document (`packed`), with the spec, router and layout that follow from it.

    It never changes once made. Applying a new spec makes a new schema.
    """

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.spec, self.history = Document.parse(packed)
        optimizer = self.spec.optimizer.build(OPTIMIZERS, "optimizer")
        self.router = Router(self.spec, optimizer)
        self.layout = Layout(self.spec, optimizer, self.router.regions, self.history)

    def changed_to(self, spec: Spec, now: int) -> "Schema":
        """Return the schema after applying `spec` at the time `now`. It records the history of each changed ttl."""
        new = Schema(Document(spec, self.history).pack())
        self.require_compatible(new)
        new_ttls = {region.id: region.ttl for region in new.layout.regions}
        history = dict(self.history)
        for index, region in enumerate(self.layout.regions):
            if new_ttls[region.id] != region.ttl:
                history[region.id] = self.layout.history_at(index, now)
        return Schema(Document(spec, history).pack())

    def require_compatible(self, new: "Schema") -> None:
        """Raise `SpecMismatch` unless the stored embedding rows keep their meaning under the new schema."""
        _require_same_tasks(self.spec, new.spec)
        changes = differences(_with_defaults_in_slots(self.spec), _with_defaults_in_slots(new.spec))
        refused = [change for change in changes if not _is_allowed(change, self.spec, new.spec)]
        if refused:
            raise SpecMismatch(
                f"This would make stored rows mean something else: {listed(refused)}. "
                "Add a new slot in its place, and keep the old one with retired = true."
            )
        if new.spec.width != self.spec.width:
            raise SpecMismatch(f"A new slot's dim can be {self.spec.width} at most, or every lookup would get wider.")
        for slot, pool in self.router.pool_of_slot.items():
            if new.router.pool_of_slot[slot] != pool:
                raise SpecMismatch(
                    f"This would assign the rows of slot {quote(slot)} anew, since it changes which slots share their "
                    "budget. Give a new slot a budget of its own, and give slots that share one the same ttl."
                )


def _require_same_tasks(old: Spec, new: Spec) -> None:
    """Counts, models and waiting impressions hold one entry for each task, in order. Its column may change."""
    if _task_outline(old) != _task_outline(new) and (old.targets or old.counted):
        before = ", ".join(f"{quote(each.name)} ({each.loss})" for each in old.targets) or "none"
        after = ", ".join(f"{quote(each.name)} ({each.loss})" for each in new.targets) or "none"
        raise SpecMismatch(
            f"This would change the tasks from {before} to {after}, and what is stored was learned for the old "
            "ones. Only a task's column and positive can change. Train other tasks under a new name (--name)."
        )


def _task_outline(spec: Spec) -> list[tuple[str, str]]:
    """Return each task's name and loss. An only task may be renamed, and no task is counted as a binary one is."""
    if len(spec.targets) > 1:
        return [(target.name, target.loss) for target in spec.targets]
    return [("", spec.targets[0].loss if spec.targets else "bce")]


def _is_allowed(change: Difference, old: Spec, new: Spec) -> bool:
    match change.path:
        case ("optimizer", *_):
            return old.optimizer.kind == new.optimizer.kind
        case ("tasks", *_):
            return True  # `_require_same_tasks` has the rule
        case ("slots", _):
            return change.old is None  # a slot may be added, but not removed
        case ("slots", _, "retired"):
            return change.new is True
        case (key,) | ("slots", _, key):
            return key in _CHANGEABLE_KEYS
        case _:
            return False


def _with_defaults_in_slots(spec: Spec) -> dict[str, Any]:
    """Return the spec as a dict, with its top-level defaults moved into the slots. They matter only through those."""
    table = spec.to_dict()
    defaults = {key: table.pop(key) for key in STORAGE_KEYS if key in table and key != "budget"}
    return table | {"slots": {name: defaults | slot for name, slot in table["slots"].items()}}
