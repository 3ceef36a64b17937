"""Fitting the bucket edges of the encoders for which a spec gives none."""

import sys
from os import PathLike
from typing import Any

import numpy as np

from ...common.arrays import Float32Array
from ...common.errors import InputError
from ..buckets import Edges, Tree
from ..buckets.edges import unfitted_error
from ..buckets.tree import labels_digest
from ..files import Dialect, Part, counting_rows, parts_of, read_rows, sample_rows
from ..parsing import outcomes, values
from ..spec.features import Feature
from ..spec.spec import Spec
from ..spec.tasks import Target
from .sample import SAMPLE_ROWS, Sample, flattened, take_sample

_FITTED_OPTIONS = ("edges", "fitted_rows", "fitted_labels")


def unfitted_slots(spec: Spec) -> list[Feature]:
    return [each for each in spec.features if isinstance(each.encoder, Edges) and each.encoder.edges is None]


def fit_edges(spec: Spec, path: str | PathLike[str]) -> dict[str, dict[str, Any]]:
    """Return the whole `encoder` table of each slot that lacks edges, fitted to a file's first rows."""
    features = unfitted_slots(spec)
    if not features:
        return {}
    target = _tree_target(spec) if any(isinstance(feature.encoder, Tree) for feature in features) else None
    columns = dict.fromkeys(filter(None, [target and target.column, *(feature.column for feature in features)]))
    source = parts_of(path)[0] if target else path  # the rows that a tree has seen must be the start of one file
    sample = flattened(take_sample(sample_rows(source, list(columns), SAMPLE_ROWS, dialect=Dialect.of(spec))))
    if not sample:
        raise InputError(f"{path} has no rows to fit edges to.")
    fitted = {}
    with counting_rows(str(path)):
        labels = _labels(sample, spec, target) if target else None
        for feature in features:
            assert isinstance(feature.encoder, Edges) and feature.column is not None
            numbers = values.slot_numbers(feature, sample.get(feature.column, []))
            if labels is not None and isinstance(feature.encoder, Tree):
                numbers = np.where(np.isnan(labels), np.nan, numbers)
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
    target = _tree_target(spec)
    if not trees or target is None:
        return 0
    chunks = read_rows(path, [target.column], dialect=Dialect.of(spec))
    sample = flattened(take_sample(chunks, max(tree.fitted_rows for tree in trees)))
    with counting_rows(str(path)):
        labels = _labels(sample, spec, target)
    stands_alone = not isinstance(path, Part) or path.folder is None
    rows = 0
    for tree in trees:
        # A shorter file may be the start of the one that was fitted to, so it is taken to be.
        may_be_start = stands_alone and len(labels) < tree.fitted_rows
        if may_be_start or labels_digest(labels[: tree.fitted_rows]) == tree.fitted_labels:
            rows = max(rows, tree.fitted_rows)
    return rows


def _tree_target(spec: Spec) -> Target | None:
    """Trees are fitted to the first binary task."""
    return next((target for target in spec.targets if target.loss == "bce"), None)


def _labels(sample: Sample, spec: Spec, target: Target) -> Float32Array:
    may_be_missing = len(spec.targets) > 1
    return outcomes.task_labels(sample.get(target.column, []), target, spec.decimal, may_be_missing)


def _encoder_table(spec: Spec, name: str) -> dict[str, Any]:
    choice = spec.slots[name].encoder
    return {"kind": choice.kind, **(choice.model_extra or {})} if choice else {}
