"""A spec, varied in one way at a time."""

import tomllib
from typing import Any

from ..featurizer import InputError, Spec
from ..featurizer.errors import quote

_MEANING = ("companions", "content")


def full_table(spec: Spec, *, counts: bool = False) -> Spec:
    """Return the spec with a float32 row for every FID."""
    table = _without(spec, ("mode", "budget", "dtype", "counts", *_MEANING))
    return Spec.from_dict(table | {"counts": counts})


def compressed(spec: Spec, mode: str, budget: int) -> Spec:
    """Return the spec with all slots in one pool. `mode` may carry options, as in "qr:join=product:parts=3"."""
    kind, *pairs = mode.split(":")
    options = {key: _value(value, mode) for key, _, value in (pair.partition("=") for pair in pairs)}
    table = _without(spec, ("mode", "budget", "counts", "min_count", *(() if kind == "semantic" else _MEANING)))
    dtype = {"dtype": options.pop("dtype")} if "dtype" in options else {}
    return Spec.from_dict(table | dtype | {"mode": {"kind": kind, **options}, "budget": budget})


def with_encoder(spec: Spec, encoder: str) -> Spec:
    """Return the spec with every number going through this encoder alone. Edges are left to fit."""
    table = spec.to_dict()
    numbers = [slot for slot in table["slots"].values() if slot.get("type") == "number" or slot["dense"]]
    if not numbers:
        raise InputError("The spec has no numbers to encode.")
    for slot in numbers:
        slot |= {"type": "number", "encoder": encoder, "dense": False}
    return Spec.from_dict(table)


def with_slot_keys(spec: Spec, keys: dict[str, dict[str, Any]]) -> Spec:
    spec.pick(keys or None)
    table = spec.to_dict()
    return Spec.from_dict(table | {"slots": {name: slot | keys.get(name, {}) for name, slot in table["slots"].items()}})


def _without(spec: Spec, keys: tuple[str, ...]) -> dict[str, Any]:
    table = spec.to_dict()
    for each in (table, *table["slots"].values()):
        for key in keys:
            each.pop(key, None)
    return table


def _value(text: str, mode: str) -> Any:
    if not text:
        raise InputError(f"{quote(mode)}: write a mode's options as in qr:join=product.")
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
