"""An impression as bytes, and impressions as a batch again.

An impression is a line of JSON, which names its slots and optional arrays, and then the arrays themselves:

    places | lengths | FIDs | numbers | codes, weights, times, served predictions (a row for each example)

It names its slots so that it can still be learned after the spec has gained or retired some.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson

from ...common.arrays import Float32Array, Int64Array
from ...featurizer import Batch, Target
from ..backends.impressions import StoredImpression
from .labels import shown_labels

_OPTIONAL = {"codes": np.int64, "weights": np.float32, "times": np.float64, "served": np.float32}


class Joined(NamedTuple):
    """Labelled examples, whose `groups` are their impressions' numbers.

    `served` has the shape of the labels, and is NaN where nothing was predicted.
    """

    batch: Batch
    served: Float32Array


def encode(batch: Batch, places: Int64Array | None, served: np.ndarray | None) -> bytes:
    """Return the examples at some places of a batch, or all of them."""
    rows = slice(None) if places is None else places
    lengths = batch.lengths[:, rows]
    positions = slice(None) if places is None else _fid_positions(batch, places)
    optional = {
        "codes": None if batch.codes is None else batch.codes[positions],
        "weights": None if batch.weights is None else batch.weights[rows],
        "times": None if batch.times is None else batch.times[rows],
        "served": None if served is None else served[rows],
    }
    present = {name: array.astype(_OPTIONAL[name]) for name, array in optional.items() if array is not None}
    header = orjson.dumps([lengths.shape[1], batch.slots, batch.number_slots, list(present)])
    shown = np.arange(len(batch), dtype=np.int32) if places is None else places.astype(np.int32)
    arrays = [shown, lengths, batch.fids[positions], batch.numbers[rows], *present.values()]
    return b"".join([header, b"\n", *(array.tobytes() for array in arrays)])


def _fid_positions(batch: Batch, places: Int64Array) -> Int64Array:
    """Return where the FIDs of some examples lie in the batch's, slot by slot."""
    starts = batch.offsets[:-1].reshape(batch.lengths.shape)[:, places].ravel()
    lengths = batch.lengths[:, places].ravel()
    ends = lengths.cumsum()
    return (starts + lengths - ends).repeat(lengths) + np.arange(ends[-1])


def _decode(data: bytes) -> tuple[tuple[str, ...], tuple[str, ...], dict[str, np.ndarray]]:
    """Return an impression's slots, its number slots, and its arrays by name."""
    offset = data.index(b"\n") + 1
    rows, slots, number_slots, present = orjson.loads(data[:offset])
    arrays = {}

    def take(name: str, dtype: type, count: int) -> None:
        nonlocal offset
        arrays[name] = np.frombuffer(data, dtype, count, offset)
        offset += arrays[name].nbytes

    take("places", np.int32, rows)
    take("lengths", np.int32, len(slots) * rows)
    take("fids", np.int64, int(arrays["lengths"].sum()))
    take("numbers", np.float64, rows * len(number_slots))
    for name in present:
        counts = {"codes": len(arrays["fids"]), "served": -1}  # the predictions take all that is left
        take(name, _OPTIONAL[name], counts.get(name, int(rows)))
    return tuple(slots), tuple(number_slots), arrays


@lru_cache(maxsize=64)
def _positions_in(wanted: tuple[str, ...], names: tuple[str, ...]) -> Int64Array:
    """Return the position of each name among those wanted, or -1."""
    return np.array([wanted.index(name) if name in wanted else -1 for name in names], np.int64)


def join(impressions: Sequence[StoredImpression], like: Batch, targets: Sequence[Target] = ()) -> Joined:
    """Return one or more impressions as a batch with the slots of `like`. A slot that one lacks is missing in it.

    `targets` are the spec's, which may be left out if it has only one.
    """
    decoded = [_decode(each.data) for each in impressions]
    sizes = [len(arrays["places"]) for _, _, arrays in decoded]
    count = sum(sizes)
    numbers = np.full((count, len(like.number_slots)), np.nan, order="F")
    without_feedback = [np.nan if target.needs_feedback else 0 for target in targets] or [0]
    labels = np.tile(np.array(without_feedback, np.float32), (count, 1))
    served = np.full_like(labels, np.nan)
    cells = []  # for each FID: its slot in the batch times `count`, plus its example; negative if it is not wanted
    start = 0
    for impression, (slots, number_slots, arrays), size in zip(impressions, decoded, sizes, strict=True):
        examples = np.arange(start, start + size)
        cells.append((_positions_in(like.slots, slots)[:, None] * count + examples).repeat(arrays["lengths"]))
        if number_slots:
            columns = _positions_in(like.number_slots, number_slots)
            numbers[start : start + size, columns[columns >= 0]] = arrays["numbers"].reshape(size, -1)[:, columns >= 0]
        for place, task, label in shown_labels(impression.labels):
            labels[examples[arrays["places"] == place], task] = label
        if "served" in arrays:
            served[start : start + size] = arrays["served"].reshape(size, -1)
        start += size

    def gathered(name: str, otherwise: float, shaped_as: str = "places") -> np.ndarray | None:
        """Join an optional array, or return None if no impression has it."""
        if not any(name in arrays for _, _, arrays in decoded):
            return None
        return np.concatenate(
            [
                arrays[name] if name in arrays else np.full(len(arrays[shaped_as]), otherwise, _OPTIONAL[name])
                for _, _, arrays in decoded
            ]
        )

    cell_of_fid = np.concatenate(cells)
    order = np.argsort(cell_of_fid, kind="stable")[np.count_nonzero(cell_of_fid < 0) :]
    codes = gathered("codes", 0, shaped_as="fids")
    if len(targets) <= 1:
        labels = labels[:, 0]
        served = served[:, 0]
    batch = replace(
        like,
        fids=np.concatenate([arrays["fids"] for _, _, arrays in decoded])[order],
        lengths=np.bincount(cell_of_fid[order], minlength=len(like.slots) * count).astype(np.int32).reshape(-1, count),
        numbers=numbers,
        labels=labels,
        weights=gathered("weights", 1),
        times=gathered("times", 0),
        groups=np.repeat(np.array([each.number for each in impressions], np.uint64), sizes),
        codes=None if codes is None else codes[order],
    )
    return Joined(batch, served)
