"""Explaining a raw input row: the text and the state of each of its FIDs."""

from dataclasses import asdict
from typing import Any

from ..common.errors import InputError, quote, suggest
from ..featurizer import Featurizer
from ..featurizer.parsing import values
from .base import Store

MAX_EXPLAINED = 100  # FIDs of one slot


def explain_row(store: Store, row: dict[str, Any]) -> list[dict[str, Any]]:
    """Explain each FID of the slots whose columns are all in the row. Its keys may be columns or slots."""
    spec = store.spec
    columns = {feature.name: feature.column for feature in spec.features if feature.column}
    for key in row.keys() - {*columns, *columns.values()}:
        raise InputError(f"There is no column or slot {quote(key)}. {suggest(key, columns)}")
    row = {key if key in columns.values() else columns[key]: value for key, value in row.items()}
    slots = [each.name for each in spec.features if all(columns[part] in row for part in each.cross or [each.name])]
    batch = Featurizer(spec, slots=slots, outcomes="ignored")([row])

    explanations = []
    for feature, (fids,) in zip(batch.features, batch.split(batch.fids.tolist()).values(), strict=True):
        texts: Any = [None] * len(fids)  # a cross is made from hashes
        if feature.encoder is not None:
            texts = [feature.encoder.text(batch.numbers[0, batch.number_slots.index(feature.name)])]
        elif feature.column is not None:
            texts = values.texts(feature, [row[feature.column]])[0]
        for fid, text in zip(fids[:MAX_EXPLAINED], texts, strict=False):
            explanations.append(asdict(store.explain(fid)) | {"slot": feature.name, "text": text})
    return explanations
