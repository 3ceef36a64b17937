"""Decayed counts of shows and clicks, kept at the end of an embedding row.

Counts decay with the number of labelled FIDs that their slot has seen, which for a slot of single values is the number
of examples. Each occurrence decays from its own position in that stream, so the counts are the same however the stream
is cut into batches.

The fields are the slot's position when the row was last counted (two words), the shows at each half-life, and the
clicks at each half-life.
"""

from typing import Any

import numpy as np

from ...common.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..table.records import HEADER, STAMP, Records
from ..types import NewCounts, Update
from .layout import COUNTS_AT, COUNTS_HEADER, Layout
from .stored import StoredRows

# A position is kept in two words of 30 bits, neither of which can look like a float that is not finite.
_WORD_BITS = 30


def read_counts(layout: Layout, stored: StoredRows, offsets: Int64Array, positions: Int64Array) -> Float32Array:
    """Return (keys, 2 * half-lives): shows, then clicks, decayed to each region's position.

    They are zero where there is no row, or the row keeps no counts.
    """
    return _read(stored.keys, offsets, stored.arena, layout.region_of, layout.table, positions, layout.decay_rates)


def count_labels(layout: Layout, update: Update) -> NewCounts | None:
    """Count a show and its label for each FID, both times its weight. A FID of weight 0 counts as unlabelled."""
    if update.labels is None or not layout.has_counts:
        return None
    weights = np.ones_like(update.labels) if update.weights is None else update.weights
    added, labelled = _count(update.fids, update.labels, weights, layout.region_of, layout.table, layout.decay_rates)
    return NewCounts(added, layout.region_ids[labelled > 0], labelled[labelled > 0])


def add_counts(layout: Layout, records: Records, added: Float32Array, positions: Int64Array) -> None:
    """Decay each record's counts to its region's position, and add its (2 * half-lives) new ones."""
    _add(*records, added, layout.region_of, layout.table, positions, layout.decay_rates)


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
) -> Float32Array:
    lives = len(rates)
    counts = np.zeros((len(keys), 2 * lives), np.float32)
    floats = arena.view(np.float32)
    for i in range(len(keys)):
        region = region_of[keys[i] >> HASH_BITS]
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            elapsed = _elapsed(arena, at, positions[region])
            for life in range(lives):
                decay = _decay(rates[life], elapsed)
                counts[i, life] = decay * floats[at + COUNTS_HEADER + life]
                counts[i, lives + life] = decay * floats[at + COUNTS_HEADER + lives + life]
    return counts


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
    labelled = np.zeros(len(regions), np.int64)
    added = np.zeros((len(fids), 2 * lives), np.float32)
    worth = np.ones((len(regions), lives))
    one_step = np.exp(-rates)
    # The last occurrence in a slot is worth 1, and each one before it one step of decay less.
    for i in range(len(fids) - 1, -1, -1):
        region = region_of[fids[i] >> HASH_BITS]
        if region >= 0 and regions[region, COUNTS_AT] and weights[i] > 0:
            labelled[region] += 1
            for life in range(lives):
                added[i, life] = worth[region, life] * weights[i]
                added[i, lives + life] = worth[region, life] * weights[i] * labels[i]
                worth[region, life] *= one_step[life] if worth[region, life] > 1e-18 else 0.0
    return added, labelled


@kernel
def _add(
    keys: Int64Array,
    starts: Int64Array,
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
        if regions[region, COUNTS_AT] and starts[i + 1] - starts[i] > HEADER + STAMP:
            at = starts[i] + HEADER + regions[region, COUNTS_AT]
            elapsed = _elapsed(words, at, positions[region])
            words[at] = positions[region] & ((1 << _WORD_BITS) - 1)
            words[at + 1] = positions[region] >> _WORD_BITS
            for life in range(lives):
                decay = _decay(rates[life], elapsed)
                for column in (life, lives + life):
                    floats[at + COUNTS_HEADER + column] = decay * floats[at + COUNTS_HEADER + column] + added[i, column]
