"""The vectors of raw values, as a Parquet file. A store keeps no raw values, so they come from a file of the user's."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import InputError, quote
from ...featurizer import Batch, Featurizer
from ...featurizer.files import Dialect, counting_rows, parts_of, read_rows
from ...featurizer.files.base import CHUNK_ROWS
from ...featurizer.files.delimited import DelimitedFile
from ...featurizer.files.formats import open_part
from ...featurizer.files.streams import open_as_utf8
from ...featurizer.parsing import values
from ...featurizer.parsing.columns import ColumnPicker
from ..base import Store
from ..open import open_store
from .files import replacing

_PAGE_FLOATS = 4_000_000
_COLUMNS = pa.schema({"value": pa.string(), "fid": pa.int64(), "known": pa.bool_(), "vector": pa.list_(pa.float32())})


class Written(NamedTuple):
    values: int
    unknown: int


def export_values(store: Store, path: str | PathLike[str], slot: str, source: str | PathLike[str]) -> Written:
    """Write the `value`, `fid`, `known` and `vector` of each distinct value of a slot in `source`, in its order.

    The vector is the one that a lookup gives, in every mode. If that is still the initial one, `known` is false.
    No embedding row is renewed.
    """
    featurizer = Featurizer(store.spec, slots=[slot], outcomes="ignored")
    (feature,) = featurizer.features
    if feature.cross or feature.type == "number":
        raise InputError(f"Slot {quote(slot)} is a cross or a number, so no one raw value names a vector of it.")
    if Path(path).resolve() in (Path(part).resolve() for part in parts_of(source)):
        raise InputError(f"{path} is the file of values too. Write the vectors to another.")
    count = 0
    unknown = 0
    page_fids = max(1, _PAGE_FLOATS // store.spec.width)
    with (
        open_store("memory://", store.spec) as empty,
        replacing(Path(path)) as partial,
        partial.open("wb") as file,
        pq.ParquetWriter(file, _COLUMNS) as writer,
    ):
        for texts, batch, new in _new_values(featurizer, source):
            for start in range(0, len(new), page_fids):
                page = new[start : start + page_fids]
                fids = batch.fids[page]
                codes = None if batch.codes is None else batch.codes[page]
                vectors = store.read(fids, codes=codes, dim=feature.dim, renew=False).vectors
                known = (vectors != empty.lookup(fids, codes=codes, dim=feature.dim)).any(axis=1)
                lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), feature.dim)
                writer.write_table(pa.table([texts.gather(page).to_list(), fids, known, lists], schema=_COLUMNS))
                count += len(page)
                unknown += int(np.count_nonzero(~known))
    return Written(count, unknown)


def _new_values(featurizer: Featurizer, source: str | PathLike[str]) -> Iterator[tuple[pl.Series, Batch, list[int]]]:
    """Yield each chunk's batch, a text for each of its FIDs, and the places of those met for the first time."""
    (feature,) = featurizer.features
    pick = ColumnPicker(featurizer.columns, featurizer.spec.known_columns)
    seen = {"", None}  # a missing value is no value
    before = 0
    for chunk in _chunks(featurizer, source):
        with counting_rows(str(source), before):
            batch = featurizer(chunk)
            column = pick(chunk).by_name.get(feature.column or "", [None] * len(batch))
            texts = pl.Series(values=values.texts(feature, column)[0], dtype=pl.String)
        before += len(batch)
        firsts = texts.arg_unique()
        new = [place for place, text in zip(firsts, texts.gather(firsts), strict=True) if text not in seen]
        seen.update(texts.gather(firsts))
        yield texts, batch, new


def _chunks(featurizer: Featurizer, source: str | PathLike[str]) -> Iterator[Any]:
    """Read a table that has the slot's columns, or a text file with one value on each line."""
    dialect = Dialect.of(featurizer.spec)
    columns = featurizer.columns
    first = parts_of(source)[0]
    with open_part(first, columns, dialect, as_examples=False) as file:
        layout = file.layout() if isinstance(file, DelimitedFile) and file.lacks() else None
    is_list = layout is not None and (len(layout.header) == 1 or Path(first).suffix == ".txt")
    if not is_list or len(columns) > 1 or first.folder is not None:
        yield from read_rows(source, columns, dialect=dialect)
        return
    with open_as_utf8(first.path, dialect.encoding) as stream:
        lines = stream.read().decode("utf-8-sig").replace("\r\n", "\n").split("\n")
    has_header = lines[0] == featurizer.features[0].name
    for start in range(has_header, len(lines), CHUNK_ROWS):
        yield dict.fromkeys(columns, lines[start : start + CHUNK_ROWS])
