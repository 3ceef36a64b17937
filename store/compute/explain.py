"""Why a FID has the vector that it has."""

from ...common.arrays import Float32Array
from ...featurizer.fids.hashing import HASH_BITS
from ..modes.router import PoolFids
from ..rows import ttl
from ..rows.layout import NEVER, TTL
from ..rows.stored import StoredRows
from ..schema.schema import Schema
from ..table.records import COUNT_MASK, HEADER, STAMP, Records
from ..types import Explanation, State


def explain(
    schema: Schema,
    group: PoolFids,
    stored: StoredRows,
    records: Records,
    vectors: Float32Array,
    counts: Float32Array | None,
) -> Explanation:
    """Explain the one FID in `group`.

    `stored` and `records` are those of the keys that the FID reads. `vectors` and `counts` are its lookup's result.
    """
    fid = int(group.ids.fids[0])
    slot = schema.router.slot_names[fid >> HASH_BITS]
    state = _state(schema, group, stored, records)

    age_seconds = None
    remaining_seconds = None
    if state != "unseen":
        age_seconds = (stored.now - int(records.last_seen().max())) / 1000
        if schema.layout.column(stored.keys, TTL)[0] < NEVER:
            # A FID that reads several shared rows keeps something until the last of them is forgotten.
            last_end = int(ttl.ends_at(schema.layout, records, stored.now)[records.sizes > 0].max())
            remaining_seconds = max(last_end - stored.now, 0) / 1000

    return Explanation(
        fid=str(fid),
        slot=slot,
        mode=schema.spec.setting(slot, "mode").kind,
        state=state,
        age_seconds=age_seconds,
        remaining_seconds=remaining_seconds,
        occurrences=int(records.words[HEADER]) & COUNT_MASK if state == "not admitted" else None,
        counts=counts[0].tolist() if counts is not None and schema.spec.setting(slot, "counts") else None,
        vector=vectors[0, : schema.spec.setting(slot, "dim")].tolist(),
    )


def _state(schema: Schema, group: PoolFids, stored: StoredRows, records: Records) -> State:
    offsets, _ = stored.locate(schema.layout)
    state = group.schemes[0].state(group.ids, stored, offsets)
    if state != "unseen" or group.mode.budgeted:
        return state

    # In mode `full` the FID has one record, which tells why there is no live embedding row.
    size = records.sizes[0]
    if size > STAMP:
        return "expired"
    if size == STAMP and not ttl.expired(schema.layout, records, stored.now)[0]:
        return "not admitted"
    return "unseen"
