"""Variants of a spec, for `fidstore compare`. Each function changes one aspect, and keeps the rest."""

import itertools
import tomllib
from collections.abc import Sequence
from typing import Any

from ..common.errors import quote
from ..featurizer import InputError, Spec

_SEMANTIC_KEYS = ("companions", "content")


def full_table(spec: Spec, *, counts: bool = False) -> Spec:
    """Return the spec with a float32 embedding row for every FID."""
    table = _without(spec, ("mode", "budget", "dtype", "counts", *_SEMANTIC_KEYS))
    return Spec.from_dict(table | {"counts": counts})


def compressed(spec: Spec, mode: str, budget: int) -> Spec:
    """Return the spec with one mode and one budget for all slots. `mode` may have options, as "qr:join=product"."""
    kind, *pairs = mode.split(":")
    options = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if not value:
            raise InputError(f"{quote(mode)}: write a mode's options as in qr:join=product.")
        options[key] = _parse_value(value)

    removed = ["mode", "budget", "counts", "min_count"]
    if kind != "semantic":
        removed += _SEMANTIC_KEYS
    table = _without(spec, removed)
    if "dtype" in options:  # it is written like an option of the mode, but it is a key of the spec
        table["dtype"] = options.pop("dtype")
    return Spec.from_dict(table | {"mode": {"kind": kind, **options}, "budget": budget})


def with_encoder(spec: Spec, encoder: str) -> Spec:
    """Return the spec with this encoder alone for every number. The caller fits any bucket edges that it needs."""
    table = spec.to_dict()
    number_slots = [slot for slot in table["slots"].values() if slot.get("type") == "number" or slot["dense"]]
    if not number_slots:
        raise InputError("The spec has no numbers to encode.")
    for slot in number_slots:
        slot |= {"type": "number", "encoder": encoder, "dense": False}
    return Spec.from_dict(table)


def forgetting(spec: Spec, ttls: list[str], min_counts: list[str]) -> list[tuple[str, Spec]]:
    """Return a title and a spec for each combination of a ttl and a `min_count`. They apply to all slots."""
    if ttls and spec.time is None:
        raise InputError("A ttl is tried by the log's own times. Name their column with --time.")
    choices: dict[str, list[Any]] = {}
    if ttls:
        choices["ttl"] = ttls
    if min_counts:
        choices["min_count"] = [_parse_value(count) for count in min_counts]

    titled_specs = []
    for values in itertools.product(*choices.values()):
        settings = dict(zip(choices, values, strict=True))
        title = ", ".join(f"{key} {value}" for key, value in settings.items())
        titled_specs.append((title, Spec.from_dict(_without(spec, list(settings)) | settings)))
    return titled_specs


def with_slot_keys(spec: Spec, keys: dict[str, dict[str, Any]]) -> Spec:
    """Return the spec with more keys in some slots. `keys` is by the slots' names."""
    spec.pick(keys or None)  # raises for a slot that the spec lacks
    table = spec.to_dict()
    return Spec.from_dict(table | {"slots": {name: slot | keys.get(name, {}) for name, slot in table["slots"].items()}})


def _without(spec: Spec, keys: Sequence[str]) -> dict[str, Any]:
    """Return the spec as a dict, with these keys removed from the top level and from every slot."""
    table = spec.to_dict()
    for section in (table, *table["slots"].values()):
        for key in keys:
            section.pop(key, None)
    return table


def _parse_value(text: str) -> Any:
    """Read text as a TOML value, such as a number. Anything else stays text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
