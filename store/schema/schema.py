"""Everything that follows from a namespace's document, and which changes to it keep the rows' meaning."""

from typing import Any

from ...common.errors import SpecMismatch, quote
from ...featurizer import Spec
from ...featurizer.spec.spec import STORAGE_KEYS
from ..modes.router import Router
from ..optimizers import OPTIMIZERS
from ..rows.layout import Layout
from .document import Document, differences, listed

# What may change on live data, at the top level or in a slot. So may an optimizer's options, but not its kind.
_FREE = frozenset(("ttl", "min_count", "label", "weight", "group", "time_format", "decimal", "column"))


class Schema:
    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.spec, self.history = Document.parse(packed)
        optimizer = self.spec.optimizer.build(OPTIMIZERS, "optimizer")
        self.router = Router(self.spec, optimizer)
        self.layout = Layout(self.spec, optimizer, self.router.regions, self.history)

    def changed_to(self, spec: Spec, now: int) -> "Schema":
        """Return the schema of a new spec, with what it must remember of the old ttls."""
        new = Schema(Document(spec, self.history).pack())
        self.require_compatible(new)
        ttls = {region.id: region.ttl for region in new.layout.regions}
        changed = [place for place, region in enumerate(self.layout.regions) if ttls[region.id] != region.ttl]
        history = {self.layout.regions[place].id: self.layout.history_at(place, now) for place in changed}
        return Schema(Document(spec, self.history | history).pack())

    def require_compatible(self, new: "Schema") -> None:
        refused = []
        for each in differences(_resolved(self.spec), _resolved(new.spec)):
            added = each.path[0] == "slots" and len(each.path) == 2 and each.old is None
            tuned = each.path[0] == "optimizer" and self.spec.optimizer.kind == new.spec.optimizer.kind
            free = each.path[-1] in _FREE and len(each.path) == (3 if each.path[0] == "slots" else 1)
            if not (added or tuned or free or (each.path[-1] == "retired" and each.new is True)):
                refused.append(each)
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
                    f"This would deal out the rows of slot {quote(slot)} anew, since it changes who shares their "
                    "budget. Give a new slot a budget of its own, and give slots that share one the same ttl."
                )


def _resolved(spec: Spec) -> dict[str, Any]:
    """Move the defaults into the slots: a default matters only through the slots that take it."""
    table = spec.to_dict()
    defaults = {key: table.pop(key) for key in STORAGE_KEYS if key in table and key != "budget"}
    return table | {"slots": {name: defaults | slot for name, slot in table["slots"].items()}}
