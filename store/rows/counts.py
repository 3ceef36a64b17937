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
from ..jit.prefetch import prefetch_row
from ..jit.simd import load, store
from ..table.records import STAMP
from ..types import NewCounts, Update
from .layout import COUNTS_AT, COUNTS_HEADER, GONE, SIZE, Layout
from .stored import StoredRows

# A position is kept in two words of 30 bits, neither of which can look like a float that is not finite.
_WORD_BITS = 30


def read_counts(layout: Layout, stored: StoredRows, offsets: Int64Array, positions: Int64Array) -> Float32Array:
    """Return (keys, count floats): the shows and clicks of each task, decayed to each region's position.

    They are zero where there is no row, or the row keeps no counts.
    """
    counts = np.zeros((len(stored.keys), layout.count_floats), np.float32)
    _read(stored.keys, offsets, stored.arena, layout.region_of, layout.table, positions, layout.decay_table, counts)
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
    _add(keys, offsets, words, added, layout.region_of, layout.table, positions, layout.decay_table)


@inlined
def _elapsed(words: Int32Array, at: Any, position: Any) -> Any:
    last_counted = np.int64(words[at + 1]) << _WORD_BITS | words[at]
    return max(position - last_counted, 0)


@inlined
def _write_decays(table: Float64Array, elapsed: Any, decays: Float64Array) -> None:
    """Work out the decay at each half-life, from `Layout.decay_table`."""
    for life in range(len(decays)):
        decays[life] = table[0, np.uint64(elapsed & 255), life] * table[1, np.uint64((elapsed >> 8) & 255), life]
    byte = 2
    while byte < 8 and elapsed >> (8 * byte):
        for life in range(len(decays)):
            product = decays[life] * table[byte, np.uint64((elapsed >> (8 * byte)) & 255), life]
            decays[life] = product if product > GONE else 0.0
        byte += 1


@kernel
def _read(
    keys: Int64Array,
    offsets: Int64Array,
    arena: Int32Array,
    region_of: Int32Array,
    regions: Int64Array,
    positions: Int64Array,
    table: Float64Array,
    counts: Float32Array,
) -> None:
    lives = table.shape[2]
    decays = np.empty(lives)
    floats = arena.view(np.float32)
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        prefetch_row(arena, offsets, i, regions[region, SIZE] - STAMP)
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            _write_decays(table, _elapsed(arena, at, positions[region]), decays)
            life = 0
            for column in range(counts.shape[1]):
                counts[i, column] = decays[np.uint64(life)] * floats[np.uint64(at + COUNTS_HEADER + column)]
                life = life + 1 if life + 1 < lives else 0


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
    added = np.zeros((len(fids), tasks * 2 * lives), np.float32)

    # The last occurrence in a slot is worth 1, and each one before it one step of decay less. Slots share the worths,
    # which are worked out as far as they are needed.
    worths = np.empty((len(fids), lives), np.float32)
    known = 0
    next_worth = np.ones(lives)
    one_step = np.exp(-rates)
    for i in range(len(fids) - 1, -1, -1):
        region = region_of[fids[i] >> HASH_BITS]
        if region < 0 or not regions[region, COUNTS_AT] or weights[i] <= 0:
            continue
        later = labelled[region]
        if later == known:
            for life in range(lives):
                worths[known, life] = next_worth[life]
                next_worth[life] *= one_step[life] if next_worth[life] > GONE else 0.0
            known += 1
        shows = weights[i] * load(worths, later * lives, lives)
        for task in range(tasks):
            label = labels[i, task]
            if not np.isnan(label):
                at = (i * tasks + task) * 2 * lives
                store(added, at, lives, shows)
                store(added, at + lives, lives, shows * label)
                labelled[region] = later + 1
    return added, labelled


@kernel
def _add(
    keys: Int64Array,
    offsets: Int64Array,
    words: Int32Array,
    added: Float32Array,
    region_of: Int32Array,
    regions: Int64Array,
    positions: Int64Array,
    table: Float64Array,
) -> None:
    lives = table.shape[2]
    decays = np.empty(lives)
    floats = words.view(np.float32)
    for i in range(len(keys)):
        region = np.uint64(region_of[keys[i] >> HASH_BITS])
        prefetch_row(words, offsets, i, regions[region, SIZE] - STAMP)
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            _write_decays(table, _elapsed(words, at, positions[region]), decays)
            words[at] = positions[region] & ((1 << _WORD_BITS) - 1)
            words[at + 1] = positions[region] >> _WORD_BITS
            life = 0
            for column in range(added.shape[1]):
                place = np.uint64(at + COUNTS_HEADER + column)  # unsigned: no test for a negative index
                floats[place] = decays[np.uint64(life)] * floats[place] + added[i, column]
                life = life + 1 if life + 1 < lives else 0
