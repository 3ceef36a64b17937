"""Decayed counts of shows and clicks, kept at the end of a row.

Time is measured in a slot's labelled FIDs, which for a slot of single values is examples. Each occurrence decays from
its own place in that stream, so the counts are the same however the stream is cut into batches.

The fields: the slot's position when the row was last counted (two words), then shows and clicks at each half-life.
"""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from ...common.jit import inlined, kernel
from ...featurizer.fids.hashing import HASH_BITS
from ..shard.metadata import COUNTED, Ledger
from ..table.records import HEADER, STAMP, Records
from ..types import Update
from .layout import COUNTS_AT, POSITION, Layout
from .stored import StoredRows

_HALF = 30  # a position is kept in halves of 30 bits, neither of which can look like a float that is not finite


def read_counts(layout: Layout, view: StoredRows, offsets: Int64Array, ledger: Ledger) -> Float32Array:
    """Return (keys, 2, half-lives): shows, then clicks. Zero where there is no row, or it keeps no counts."""
    positions = ledger.census[:, COUNTED].copy()
    return _read(view.keys, offsets, view.arena, layout.region_of, layout.table, positions, layout.decay_rates)


class Tally(NamedTuple):
    """What an update adds: (FIDs, 2 * half-lives) shows and clicks as of its end, and how far it moves each slot."""

    added: Float32Array
    slot_ids: Int64Array
    moves: Int64Array

    def part(self, which: Any) -> "Tally":
        return self._replace(added=self.added[which])


def tally(layout: Layout, update: Update) -> Tally:
    """Count a show and its label for each FID, both times its weight."""
    assert update.labels is not None
    weights = np.ones_like(update.labels) if update.weights is None else update.weights
    added, moves = _tally(update.fids, update.labels, weights, layout.region_of, layout.table, layout.decay_rates)
    return Tally(added, layout.ids[moves > 0], moves[moves > 0])


def add_counts(layout: Layout, records: Records, added: Float32Array, ledger: Ledger) -> None:
    """Add each record's (2 * half-lives) new counts, at the ledger's positions."""
    _add(*records, added, layout.region_of, layout.table, ledger.census[:, COUNTED].copy(), layout.decay_rates)


@inlined
def _elapsed(words: Int32Array, at: Any, position: Any) -> Any:
    return max(position - (np.int64(words[at + 1]) << _HALF | words[at]), 0)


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
    counts, floats = np.zeros((len(keys), 2, len(rates)), np.float32), arena.view(np.float32)
    for i in range(len(keys)):
        region = region_of[keys[i] >> HASH_BITS]
        if regions[region, COUNTS_AT] and offsets[i] >= 0:
            at = offsets[i] - STAMP + regions[region, COUNTS_AT]
            elapsed = _elapsed(arena, at, positions[region])
            for life in range(len(rates)):
                kept = _kept(rates[life], elapsed)
                counts[i, 0, life] = kept * floats[at + POSITION + life]
                counts[i, 1, life] = kept * floats[at + POSITION + len(rates) + life]
    return counts


@inlined
def _kept(rate: float, elapsed: Any) -> Any:
    # Past e^-40 a count is as good as gone, and the denormal floats that would follow are slow to compute with.
    return 1.0 if elapsed == 0 else np.exp(-rate * elapsed) if rate * elapsed < 40 else 0.0


@kernel
def _tally(
    fids: Int64Array,
    labels: Float32Array,
    weights: Float32Array,
    region_of: Int32Array,
    regions: Int64Array,
    rates: Float64Array,
) -> tuple[Float32Array, Int64Array]:
    lives, moves = len(rates), np.zeros(len(regions), np.int64)
    added, worth, step = np.zeros((len(fids), 2 * lives), np.float32), np.ones((len(regions), lives)), np.exp(-rates)
    for i in range(len(fids) - 1, -1, -1):  # the last occurrence is worth 1, and each one before it a step less
        region = region_of[fids[i] >> HASH_BITS]
        if region >= 0 and regions[region, COUNTS_AT]:
            moves[region] += 1
            for life in range(lives):
                added[i, life] = worth[region, life] * weights[i]
                added[i, lives + life] = worth[region, life] * weights[i] * labels[i]
                worth[region, life] *= step[life] if worth[region, life] > 1e-18 else 0.0
    return added, moves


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
    lives, floats = len(rates), words.view(np.float32)
    for i in range(len(keys)):
        region = region_of[keys[i] >> HASH_BITS]
        if regions[region, COUNTS_AT] and starts[i + 1] - starts[i] > HEADER + STAMP:
            at = starts[i] + HEADER + regions[region, COUNTS_AT]
            elapsed = _elapsed(words, at, positions[region])
            words[at], words[at + 1] = positions[region] & ((1 << _HALF) - 1), positions[region] >> _HALF
            for life in range(lives):
                kept = _kept(rates[life], elapsed)
                for kind in range(2):
                    cell = at + POSITION + kind * lives + life
                    floats[cell] = kept * floats[cell] + added[i, kind * lives + life]
