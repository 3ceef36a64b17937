"""Which FIDs `fidstore erase` forgets for some raw values, and what it must say remains."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ..common.arrays import Int64Array
from ..common.errors import CellError, InputError, quote, suggest
from ..featurizer import Featurizer, Spec
from ..featurizer.spec.features import Feature
from ..store.modes import MODES


@dataclass
class Erasure:
    """`fids` is by slot. `remains` has a sentence for each kind of embedding row that keeps something of the values."""

    fids: dict[str, Int64Array] = field(default_factory=dict)
    remains: list[str] = field(default_factory=list)


def plan_erasure(spec: Spec, given: list[tuple[str, str]], whole_buckets: bool) -> Erasure:
    """Take pairs of a column or slot and a value. Raise if one of them would erase nothing of its own."""
    values = _values_by_column(spec, given)
    features = {feature.name: feature for feature in spec.features}
    given_ids = {feature.id for feature in spec.features if feature.column in values}
    erasure = Erasure()
    used_columns: set[str | None] = set()
    for feature in spec.features:
        slot = quote(feature.name)
        parts = [features[name] for name in feature.cross or [feature.name]]
        lacking = [part.name for part in parts if part.column not in values]
        mode = spec.setting(feature.name, "mode").kind
        if feature.cross and any(part.id in given_ids for part in parts):
            erasure.remains.append(
                f"The rows of the cross {slot} with any other values. "
                f"Such a row can be found only from all of its parts: {', '.join(feature.cross)}."
            )
        if lacking:
            continue
        if not MODES[mode].erasable:
            erasure.remains.append(f"All of slot {slot}: in mode {mode}, values share their embedding rows.")
            used_columns.update(part.column for part in parts)
        elif all(part.type == "number" for part in parts) and not whole_buckets:
            erasure.remains.append(f"The bucket in slot {slot}, which other numbers share. --buckets erases it.")
        else:
            erasure.fids[feature.name] = _fids(spec, feature, parts, values, whole_buckets)
            used_columns.update(part.column for part in parts)
            if MODES[mode].coded:
                erasure.remains.append(f"What the value taught the shared rows of slot {slot}, in mode {mode}.")

    for column in values.keys() - used_columns:
        raise InputError(
            f"{quote(column)} holds numbers, so a value names a whole bucket, which other numbers share. "
            "Nothing was erased. To erase the bucket, give --buckets."
        )
    for name, slot in spec.slots.items():
        columns = [spec.slots[part].column or part for part in slot.cross or [name] if part in spec.slots]
        if slot.retired and values.keys() & columns:
            erasure.remains.append(f"The rows of the retired slot {quote(name)}, until a sweep has removed them.")
    if spec.join_window is not None:
        erasure.remains.append("The values' FIDs in the impression log, until it has moved on. They are not learned.")
    return erasure


def _values_by_column(spec: Spec, given: list[tuple[str, str]]) -> dict[str, list[str]]:
    columns = {feature.name: feature.column for feature in spec.features if feature.column}
    values = defaultdict(list)
    for key, value in given:
        column = key if key in columns.values() else columns.get(key)
        if column is None:
            raise InputError(f"There is no column or slot {quote(key)}. {suggest(key, columns)}")
        values[column].append(value)
    return dict(values)


def _fids(
    spec: Spec, feature: Feature, parts: list[Feature], values: dict[str, list[str]], whole_buckets: bool
) -> Int64Array:
    """Return a slot's FIDs for every combination of its columns' values."""
    columns = list(dict.fromkeys(part.column or "" for part in parts))
    rows = [dict(zip(columns, each, strict=True)) for each in product(*(values[column] for column in columns))]
    featurizer = Featurizer(spec, slots=[feature.name], outcomes="ignored")
    try:
        fids = np.unique(featurizer(rows).fids)
    except CellError as error:
        raise InputError(f"{quote(error.column)}: {error.problem} Nothing was erased.") from None
    if not whole_buckets and np.isin(featurizer([dict.fromkeys(columns)]).fids, fids).any():
        raise InputError(
            f"In slot {quote(feature.name)} a value counts as missing, so it names the row of all examples that lack "
            "one. Nothing was erased. To erase that row, give --buckets."
        )
    return fids
