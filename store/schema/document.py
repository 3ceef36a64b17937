"""The document: what a namespace stores about itself. It has the format, the spec, and past changes of ttl."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from ...common.errors import DamagedData, SpecError, SpecMismatch, StoreError, quote
from ...featurizer import Spec
from ..modes import MODES
from ..optimizers import OPTIMIZERS
from ..rows.layout import TtlChange

FORMAT = 2
_MOST_LISTED = 12


class Document(NamedTuple):
    """`spec` has every default written out. `history` is by region, for those whose ttl has been changed."""

    spec: Spec
    history: dict[int, TtlChange]

    def pack(self) -> bytes:
        history = {str(region): each._asdict() for region, each in self.history.items()}
        return orjson.dumps({"format": FORMAT, "spec": self.spec.to_dict(), "history": history})

    @classmethod
    def parse(cls, data: bytes) -> "Document":
        try:
            stored = orjson.loads(data)
            if stored["format"] > FORMAT:
                raise StoreError(f"This has format {stored['format']}, and this fidstore reads {FORMAT}. Upgrade it.")
            history = {int(region): TtlChange(**each) for region, each in stored["history"].items()}
            return cls(Spec.from_dict(stored["spec"]), history)
        except (SpecError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedData(f"The stored spec is damaged: {error}") from None


def is_current_format(packed: bytes) -> bool:
    """Whether a document that `Document.parse` accepts was written in today's format."""
    return orjson.loads(packed)["format"] == FORMAT


def complete(spec: Spec) -> Spec:
    """Return the spec with the options of its optimizer and modes checked and filled in."""
    table = spec.to_dict()
    table["optimizer"] = spec.optimizer.completed(OPTIMIZERS, "optimizer")
    table["mode"] = spec.mode.completed(MODES, "mode")
    for name, slot in spec.slots.items():
        if slot.mode is not None:
            table["slots"][name]["mode"] = slot.mode.completed(MODES, f"slots.{name}.mode")
    return Spec.from_dict(table)


def require_same(given: Spec, stored: Spec) -> None:
    """Refuse a spec that differs from the stored one. Both must be complete."""
    if found := differences(stored.to_dict(), given.to_dict()):
        raise SpecMismatch(
            f"This spec differs from the store's for {quote(stored.name)}: {listed(found)}. "
            "Open the store without a spec, give this one another name, or change the store with fidstore apply."
        )


class Difference(NamedTuple):
    """A key of the spec, with its old and its new value. None stands for a key that is absent."""

    path: tuple[str, ...]
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} from {_shown(self.old)} to {_shown(self.new)}"


def _shown(value: Any) -> str:
    return "absent" if value is None else quote(value)


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[Difference]:
    def walk(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Difference]:
        if isinstance(old, dict) and isinstance(new, dict):
            if path == ("tasks",) and old.keys() == new.keys() and list(old) != list(new):
                yield Difference(path, list(old), list(new))  # their order is that of the counts and the predictions
            for key in old | new:
                yield from walk(old.get(key), new.get(key), (*path, key))
        elif old != new:
            yield Difference(path, old, new)

    return list(walk(old, new, ()))


def listed(found: list[Difference]) -> str:
    text = "; ".join(map(str, found[:_MOST_LISTED]))
    if len(found) > _MOST_LISTED:
        text += f"; and {len(found) - _MOST_LISTED} more"
    return text
