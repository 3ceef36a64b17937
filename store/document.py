"""What a namespace stores about itself: the format's version, and the spec with every default written out."""

from collections.abc import Iterator
from typing import Any

import orjson

from ..featurizer import Spec
from ..featurizer.errors import SpecMismatch, StoreError, quote
from .modes import MODES
from .optimizers import OPTIMIZERS

FORMAT = 1


def complete(spec: Spec) -> Spec:
    """Return the spec with the options of its optimizer and modes checked and filled in."""
    table = spec.to_dict()
    table["optimizer"] = spec.optimizer.completed(OPTIMIZERS, "optimizer")
    table["mode"] = spec.mode.completed(MODES, "mode")
    for name, slot in spec.slots.items():
        if slot.mode is not None:
            table["slots"][name]["mode"] = slot.mode.completed(MODES, f"slots.{name}.mode")
    return Spec.from_dict(table)


def write_document(spec: Spec) -> bytes:
    return orjson.dumps({"format": FORMAT, "spec": spec.to_dict()})


def read_document(document: bytes) -> Spec:
    stored = orjson.loads(document)
    if stored["format"] > FORMAT:
        raise StoreError(
            f"This store has format {stored['format']}, and this fidstore reads {FORMAT}. Upgrade fidstore."
        )
    return Spec.from_dict(stored["spec"])


def require_same(given: Spec, stored: Spec) -> None:
    """Refuse a spec that differs from the stored one. Both must be complete."""
    if differences := list(_differences(given.to_dict(), stored.to_dict(), "")):
        shown = "; ".join(differences[:12]) + (f"; and {len(differences) - 12} more" if len(differences) > 12 else "")
        raise SpecMismatch(
            f"The store has another spec for {quote(stored.name)}: {shown}. "
            "Open it without a spec to use the stored one, or give this spec another name."
        )


def _differences(given: Any, stored: Any, path: str) -> Iterator[str]:
    if isinstance(given, dict) and isinstance(stored, dict):
        for key in stored | given:
            yield from _differences(given.get(key), stored.get(key), f"{path}.{key}" if path else key)
    elif given != stored:
        here, there = ("absent" if value is None else quote(value) for value in (given, stored))
        yield f"{path} is {here} here and {there} there"
