"""Fitting the bucket edges of the encoders for which a spec gives none."""

import sys
from os import PathLike
from typing import Any

import numpy as np

from ...common.errors import InputError
from ..buckets import Edges, Tree
from ..buckets.edges import unfitted_error
from ..buckets.tree import labels_digest
from ..files import counting_rows, read_rows
from ..parsing import outcomes, values
from ..spec.features import Feature
from ..spec.spec import Spec
from .sample import take_sample

_FITTED_OPTIONS = ("edges", "fitted_rows", "fitted_labels")


def unfitted_slots(spec: Spec) -> list[Feature]:
    return [each for each in spec.features if isinstance(each.encoder, Edges) and each.encoder.edges is None]


def fit_edges(spec: Spec, path: str | PathLike[str]) -> dict[str, dict[str, Any]]:
    """Return the whole `encoder` table of each slot that lacks edges, fitted to a file's first rows."""
    features = unfitted_slots(spec)
    if not features:
        return {}
    label = spec.label if any(isinstance(feature.encoder, Tree) for feature in features) else None
    columns = [label, *(feature.column for feature in features)]
    sample = take_sample(read_rows(path, list(dict.fromkeys(filter(None, columns)))))
    if not sample:
        raise InputError(f"{path} has no rows to fit edges to.")
    fitted = {}
    with counting_rows(str(path)):
        labels = outcomes.labels(sample[label], label) if label else None
        for feature in features:
            assert isinstance(feature.encoder, Edges) and feature.column is not None
            numbers = values.slot_numbers(feature, sample.get(feature.column, []))
            found = feature.encoder.fit(np.clip(numbers, -sys.float_info.max, sys.float_info.max), labels)
            fitted[feature.name] = _encoder_table(spec, feature.name) | found
    return fitted


def with_encoders(spec: Spec, encoders: dict[str, dict[str, Any]]) -> Spec:
    """Return the spec with the `encoder` tables of some slots replaced."""
    table = spec.to_dict()
    for name, encoder in encoders.items():
        table["slots"][name]["encoder"] = encoder
    return Spec.from_dict(table)


def with_edges_of(spec: Spec, stored: Spec | None) -> Spec:
    """Take the edges that a spec lacks from a store's spec, so that the file which created a store still opens it."""
    encoders = {}
    for name in (feature.name for feature in unfitted_slots(spec)):
        frozen = _encoder_table(stored, name) if stored and name in stored.slots else {}
        if "edges" not in frozen:
            raise unfitted_error(name)
        encoders[name] = _encoder_table(spec, name) | {key: frozen[key] for key in _FITTED_OPTIONS if key in frozen}
    return with_encoders(spec, encoders)


def rows_seen_by_trees(spec: Spec, path: str | PathLike[str]) -> int:
    """Return how many of a file's first rows were used to fit a `tree` encoder. For any other file, return 0."""
    trees = [each.encoder for each in spec.features if isinstance(each.encoder, Tree) and each.encoder.fitted_rows]
    if not trees or spec.label is None:
        return 0
    sample = take_sample(read_rows(path, [spec.label]), max(tree.fitted_rows for tree in trees))
    with counting_rows(str(path)):
        labels = outcomes.labels(sample.get(spec.label, []), spec.label)
    rows = 0
    for tree in trees:
        # A shorter file may be the start of the one that was fitted to, so it is taken to be.
        if len(labels) < tree.fitted_rows or labels_digest(labels[: tree.fitted_rows]) == tree.fitted_labels:
            rows = max(rows, tree.fitted_rows)
    return rows


def _encoder_table(spec: Spec, name: str) -> dict[str, Any]:
    choice = spec.slots[name].encoder
    return {"kind": choice.kind, **(choice.model_extra or {})} if choice else {}
