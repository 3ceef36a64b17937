"""Decayed counts of shows and clicks, kept at the end of an embedding row.

Counts decay with the number of labelled FIDs that their slot has seen, which for a slot of single values is the number
of examples. Each occurrence decays from its own position in that stream, so the counts are the same however the stream
is cut into batches.

The fields are the slot's position when the row was last counted (two words), and then for each task the shows at each
half-life and the clicks at each half-life. A task's shows are those that had a label for it, and its clicks are the sum
of those labels. All tasks share the position, which a FID moves if it has a label for any of them.
"""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from ...common.errors import InputError
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..table.records import STAMP
from ..types import NewCounts, Update
from .layout import COUNTS_AT, COUNTS_HEADER, Layout
from .stored import StoredRows

# A position is kept in two words of 30 bits, neither of which can look like a float that is not finite.
_WORD_BITS = 30


def read_counts(layout: Layout, stored: StoredRows, offsets: Int64Array, positions: Int64Array) -> Float32Array:
    """Return (keys, count floats): the shows and clicks of each task, decayed to each region's position.

    They are zero where there is no row, or the row keeps no counts.
    """
    counts = np.zeros((len(stored.keys), layout.count_floats), np.float32)
    _read(stored.keys, offsets, stored.arena, layout.region_of, layout.table, positions, layout.decay_rates, counts)
    return counts


def count_labels(layout: Layout, update: Update) -> NewCounts | None:
    """Count a show and its label for each FID, both times its weight. A FID of weight 0 counts as unlabelled."""
    if update.labels is None or not layout.has_counts:
        return None
    labels = update.labels[:, None] if update.labels.ndim == 1 else update.labels
    if labels.shape[1] * 2 * len(layout.decay_rates) != layout.count_floats:  # kernels check no bounds
        raise InputError("The store has been replaced by one with other tasks. Nothing was changed. Open it again.")
    weights = np.ones(len(labels), np.float32) if update.weights is None else update.weights
    added, labelled = _count(update.fids, labels, weights, layout.region_of, layout.table, layout.decay_rates)
    return NewCounts(added, layout.region_ids[labelled > 0], labelled[labelled > 0])


def add_counts(
    layout: Layout, keys: Int64Array, offsets: Int64Array, words: Int32Array, added: Float32Array, positions: Int64Array
) -> None:
    """Decay each row's counts to its region's position, and add its new ones. `offsets` are as `locate` gives them."""
    _add(keys, offsets, words, added, layout.region_of, layout.table, positions, layout.decay_rates)


@inlined
def _elapsed(words: Int32Array, at: Any, position: Any) -> Any:
    last_counted = np.int64(words[at + 1]) << _WORD_BITS | words[at]
    return max(position - last_counted, 0)


@inlined
def _decay(rate: float, elapsed: Any) -> Any:
    if elapsed == 0:
        return 1.0
    # Past e^-40 a count is as good as gone, and the denormal floats that would follow are slow to compute with.
    return np.exp(-rate * elapsed) if rate * elapsed < 40 else 0.0


@kernel
def _read(
    keys: Int64Array,
    offsets: Int64Array,
    arena: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    positions: Int64Array,
    rates: Float64Array,
    counts: Float32Array,
) -> None:
    lives = len(rates)
    floats = arena.view(np.float32)
    for i in range(len(keys)):
        region = region_of[keys[i] >> HASH_BITS]
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            elapsed = _elapsed(arena, at, positions[region])
            for life in range(lives):
                decay = _decay(rates[life], elapsed)
                column = life
                while column < counts.shape[1]:
                    counts[i, np.uint64(column)] = decay * floats[np.uint64(at + COUNTS_HEADER + column)]
                    column += lives


@kernel
def _count(
    fids: Int64Array,
    labels: Float32Array,
    weights: Float32Array,
    region_of: Int32Array,
    regions: Int64Array,
    rates: Float64Array,
) -> tuple[Float32Array, Int64Array]:
    lives = len(rates)
    tasks = labels.shape[1]
    labelled = np.zeros(len(regions), np.int64)
    added = np.zeros((len(fids), tasks, 2, lives), np.float32)
    worth = np.ones((len(regions), lives))
    one_step = np.exp(-rates)
    # The last occurrence in a slot is worth 1, and each one before it one step of decay less.
    for i in range(len(fids) - 1, -1, -1):
        region = region_of[fids[i] >> HASH_BITS]
        if region < 0 or not regions[region, COUNTS_AT] or weights[i] <= 0:
            continue
        has_label = False
        for task in range(tasks):
            label = labels[i, task]
            if not np.isnan(label):
                has_label = True
                for life in range(lives):
                    shows = worth[region, life] * weights[i]
                    added[i, task, 0, life] = shows
                    added[i, task, 1, life] = shows * label
        if has_label:
            labelled[region] += 1
            for life in range(lives):
                worth[region, life] *= one_step[life] if worth[region, life] > 1e-18 else 0.0
    return added.reshape(len(fids), tasks * 2 * lives), labelled


@kernel
def _add(
    keys: Int64Array,
    offsets: Int64Array,
    words: Int32Array,
    added: Float32Array,
    region_of: Int32Array,
    regions: Int64Array,
    positions: Int64Array,
    rates: Float64Array,
) -> None:
    lives = len(rates)
    floats = words.view(np.float32)
    for i in range(len(keys)):
        region = region_of[keys[i] >> HASH_BITS]
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            elapsed = _elapsed(words, at, positions[region])
            words[at] = positions[region] & ((1 << _WORD_BITS) - 1)
            words[at + 1] = positions[region] >> _WORD_BITS
            for life in range(lives):
                decay = _decay(rates[life], elapsed)
                column = life
                while column < added.shape[1]:
                    place = np.uint64(at + COUNTS_HEADER + column)  # unsigned: no test for a negative index
                    floats[place] = decay * floats[place] + added[i, np.uint64(column)]
                    column += lives
