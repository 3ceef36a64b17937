"""A slot's vectors as a Parquet file."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...common.arrays import Float32Array, Int64Array
from ...common.errors import quote
from ...featurizer import Featurizer, InputError, Spec
from ...featurizer.batch import as_floats
from ...featurizer.fids.hashing import HASH_BITS
from ...featurizer.files import counting_rows, read_rows
from ..base import Store
from ..http.arrow import column_array
from ..validation import check_fids
from .files import replacing

_GROUP_BYTES = 16_000_000
_COLUMNS = pa.schema({"fid": pa.int64(), "slot": pa.string(), "vector": pa.list_(pa.float32())})


def import_vectors(store: Store, path: str | PathLike[str], slot: str, *, time: Any = None) -> int:
    """Assign a slot's vectors from a file with a column of lists, and one of raw values or a `fid`. Return how many.

    The whole file is checked before anything is written.
    """
    count = sum(len(fids) for fids, _ in _read(store.spec, path, slot))
    for fids, vectors in _read(store.spec, path, slot):
        store.assign(fids, vectors, time=time)
    return count


def export_vectors(store: Store, path: str | PathLike[str], slot: str | None = None) -> int:
    """Write the `fid`, `slot` and `vector` of each live row of mode `full`, or of one slot's. Return how many."""
    spec = store.spec
    # A slot that shares another's rows has no id, and is written only when it is asked for by name.
    features = spec.pick([slot]) if slot else [each for each in spec.features if spec.slots[each.name].id]
    if not any(spec.setting(feature.name, "mode").kind == "full" for feature in features):
        raise InputError(
            'Only mode "full" keeps the FIDs that its rows are of. For other modes, give --slot and --values.'
        )
    count = 0
    with replacing(Path(path)) as partial, partial.open("wb") as file, pq.ParquetWriter(file, _COLUMNS) as writer:
        waiting = []
        for fids, vectors in store.scan():
            for feature in features:
                own = np.flatnonzero(fids >> HASH_BITS == feature.id)
                if len(own):
                    lists = pa.FixedSizeListArray.from_arrays(vectors[own, : feature.dim].ravel(), feature.dim)
                    waiting.append(pa.table([fids[own], pa.repeat(feature.name, len(own)), lists], schema=_COLUMNS))
                    count += len(own)
            if sum(table.nbytes for table in waiting) > _GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
        writer.write_table(pa.concat_tables([_COLUMNS.empty_table(), *waiting]))
    return count


def _read(spec: Spec, path: str | PathLike[str], slot: str) -> Iterator[tuple[Int64Array, Float32Array]]:
    (feature,) = spec.pick([slot])
    as_one_value = Spec.from_dict({"slots": {slot: {"id": feature.id, "type": feature.type}}})
    before = 0
    for chunk in read_rows(path, [], everything=True):
        if not isinstance(chunk, pa.RecordBatch):
            raise InputError(f"{path}: vectors are imported from Parquet, and the name should end in .parquet.")
        table = pa.Table.from_batches([chunk])
        lists = [field.name for field in table.schema if hasattr(field.type, "value_field")]
        others = [name for name in table.column_names if name not in lists]
        keys = [name for name in ("fid", feature.column, slot) if name in others][:1] or others
        if len(lists) != 1 or len(keys) != 1:
            raise InputError(f'{path} should have one column of lists, and a column {quote(feature.column)} or "fid".')
        if keys == ["fid"]:
            fids = check_fids(table["fid"].to_pylist(), spec.width)
            if (fids >> HASH_BITS != feature.id).any():
                raise InputError(f"{path}: not every FID is of slot {quote(slot)}.")
        elif feature.cross or feature.type == "number":
            raise InputError(f'{path}: slot {quote(slot)} is a cross or a number, so its rows are named by a "fid".')
        else:
            with counting_rows(str(path), before):
                fids = Featurizer(as_one_value)({slot: table[keys[0]]}).fids
        vectors = as_floats(column_array(table, lists[0]), (len(fids), feature.dim), f"{path}: the vectors")
        finite = np.isfinite(vectors).all(axis=1)
        if not finite.all():
            raise InputError(f"{path}, row {before + finite.argmin() + 1}: the vector holds NaN or infinity.")
        before += len(fids)
        yield fids, vectors
