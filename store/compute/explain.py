"""Why a FID has the vector that it has."""

from dataclasses import asdict
from typing import Any

from ...common.arrays import Float32Array
from ...common.errors import quote, suggest
from ...featurizer import Featurizer, InputError
from ...featurizer.fids.hashing import HASH_BITS
from ...featurizer.parsing import values
from ..base import Store
from ..modes.router import Group
from ..rows.layout import NEVER, TTL, WAITING_TTL
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.records import COUNT_BITS, HEADER, STAMP, Records
from ..types import Explanation, State

MAX_EXPLAINED = 100  # FIDs of one slot


def explain_row(store: Store, row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the text, and the explanation, of each FID of the slots whose columns are all in a row."""
    spec = store.spec
    columns = {feature.name: feature.column for feature in spec.features if feature.column}
    for key in row.keys() - {*columns, *columns.values()}:
        raise InputError(f"There is no column or slot {quote(key)}. {suggest(key, columns)}")
    row = {key if key in columns.values() else columns[key]: value for key, value in row.items()}
    given = [each.name for each in spec.features if all(columns[part] in row for part in each.cross or [each.name])]
    batch, found = Featurizer(spec, slots=given, outcomes="ignored")([row]), []
    for feature, (fids,) in zip(batch.features, batch.split(batch.fids.tolist()).values(), strict=True):
        texts: Any = [None] * len(fids)  # a cross is made from hashes
        if feature.encoder is not None:
            texts = [feature.encoder.text(batch.numbers[0, batch.number_slots.index(feature.name)])]
        elif feature.column is not None:
            texts = values.texts(feature, [row[feature.column]])[0]
        named = ({"slot": feature.name, "text": text} for text in texts)
        found += [asdict(store.explain(fid)) | name for fid, name in zip(fids[:MAX_EXPLAINED], named, strict=False)]
    return found


def explain(
    schema: Schema, group: Group, view: StoredRows, records: Records, vectors: Float32Array, counts: Float32Array | None
) -> Explanation:
    """`view` and `records` are of the keys that the FID reads."""
    fid, layout = int(group.ids.fids[0]), schema.layout
    slot, offsets = schema.router.names[fid >> HASH_BITS], view.locate(layout)[0]
    size, age = int(records.sizes.max()), view.now - int(records.seen().max())
    life = int(layout.column(view.keys, WAITING_TTL if size == STAMP else TTL, view.now)[0])

    state: State = group.schemes[0].state(group.ids, view, offsets)
    if state == "unseen" and size and not group.mode.budgeted:
        state = "expired" if size > STAMP else "not admitted" if age < life else "unseen"
    timed = state != "unseen"
    return Explanation(
        fid=str(fid),
        slot=slot,
        mode=schema.spec.setting(slot, "mode").kind,
        state=state,
        age_seconds=age / 1000 if timed else None,
        remaining_seconds=max(life - age, 0) / 1000 if timed and layout.column(view.keys, TTL)[0] < NEVER else None,
        occurrences=int(records.words[HEADER]) & (1 << COUNT_BITS) - 1 if state == "not admitted" else None,
        counts=counts[0].tolist() if counts is not None and schema.spec.setting(slot, "counts") else None,
        vector=vectors[0, : schema.spec.setting(slot, "dim")].tolist(),
    )
