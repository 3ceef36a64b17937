"""A spec, varied in one way at a time."""

import itertools
import tomllib
from typing import Any

from ..common.errors import quote
from ..featurizer import InputError, Spec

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


def forgetting(spec: Spec, ttls: list[str], min_counts: list[str]) -> list[tuple[str, Spec]]:
    """Return the spec with each pair of these in all slots, and a title for it."""
    if ttls and spec.time is None:
        raise InputError("A ttl is tried by the log's own times. Name their column with --time.")
    tried = {"ttl": ttls, "min_count": [_value(count, count) for count in min_counts]}
    tried = {key: values for key, values in tried.items() if values}
    settings = (dict(zip(tried, values, strict=True)) for values in itertools.product(*tried.values()))
    return [
        (
            ", ".join(f"{key} {value}" for key, value in each.items()),
            Spec.from_dict(_without(spec, tuple(tried)) | each),
        )
        for each in settings
    ]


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
