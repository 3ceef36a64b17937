"""A cheap estimate of which crosses would help a model, from the errors that it made in one pass over a sample.

The sample is replayed batch by batch. For each pair of values, the replay adds up the model's errors so far, and how
often the pair has occurred. A cross is promising if these two, as they stood before an example's batch, predict the
model's error in that example. They are what a cross's embedding row and its counts would give the model.

That takes a few nanoseconds for each pair and example. With very many pairs, all are first ranked on fewer examples.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...common.arrays import Float64Array, Int64Array, UInt64Array
from ...common.jit import kernel
from ..batch import Batch

_MOST_SLOTS = 600
_MOST_WORK = 150_000_000  # pairs times examples, in one round
_MOST_MEAN_LENGTH = 8  # a cross with longer lists costs too many rows
_TABLE_BITS = 18
_PRIOR_CURVATURE = 2.0  # shrinks the correction of a pair that has seldom occurred
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def rank_crosses(
    batch: Batch, starts: Int64Array, errors: Float64Array, curvatures: Float64Array, slots: Sequence[str]
) -> list[tuple[str, str]]:
    """Return the pairs of `slots` whose estimated gain is beyond chance, the best first.

    `starts` are where the batches start, and where the last one ends. `errors` are label minus prediction, and
    `curvatures` the loss's second derivatives, for each example.
    """
    names, values = _values_by_slot(batch, slots)

    def gains(pairs: Int64Array, batches: int) -> Float64Array:
        return _gains(values, pairs, starts[: batches + 1], errors, curvatures)

    batches = len(starts) - 1
    # The model may have left something in a slot alone, which is no credit to its crosses.
    alone = gains(np.repeat(np.arange(len(names)), 2).reshape(-1, 2), batches)
    chosen = np.sort(np.argsort(-alone, kind="stable")[:_MOST_SLOTS])
    pairs = np.array(list(combinations(chosen, 2)), np.int64).reshape(-1, 2)
    # In nats. The best of n useless pairs gains about log(n).
    least_gain = np.log(max(len(pairs), 1)) + 2.5
    affordable = _MOST_WORK // max(len(batch), 1)
    if len(pairs) > affordable:
        first_gains = gains(pairs, max(4, batches * affordable // len(pairs)))
        pairs = pairs[np.argsort(-first_gains, kind="stable")[: affordable // 4]]
    own_gains = gains(pairs, batches) - alone[pairs].max(axis=1, initial=0)
    order = np.argsort(-own_gains, kind="stable")
    return [(names[left], names[right]) for left, right in pairs[order[own_gains[order] >= least_gain]]]


def _values_by_slot(batch: Batch, slots: Sequence[str]) -> tuple[list[str], UInt64Array]:
    """Return the slots that can be crossed, and their FIDs as (slots, examples). A list stands as its first value."""
    firsts = batch.fids[batch.offsets[:-1].clip(max=len(batch.fids) - 1)].reshape(batch.lengths.shape)
    usable = np.isin(batch.slots, slots) & (firsts != firsts[:, :1]).any(axis=1)
    usable &= batch.lengths.mean(axis=1) <= _MOST_MEAN_LENGTH
    return [batch.slots[slot] for slot in np.flatnonzero(usable)], firsts[usable].view(np.uint64)


@kernel
def _gains(
    values: UInt64Array, pairs: Int64Array, starts: Int64Array, errors: Float64Array, curvatures: Float64Array
) -> Float64Array:
    """Return, for each pair of slots, the loss saved by the best linear use of its two statistics."""
    gains = np.zeros(len(pairs))
    sums = np.zeros((2**_TABLE_BITS, 2), np.float32)  # of errors and of curvatures; rare collisions only add noise
    places = np.zeros(starts[-1], np.uint32)
    shift = np.uint64(64 - _TABLE_BITS)
    total_error = errors[: starts[-1]].sum()
    total_curvature = curvatures[: starts[-1]].sum()
    for pair in range(len(pairs)):
        left = values[pairs[pair, 0]]
        right = values[pairs[pair, 1]]
        for i in range(len(places)):
            places[i] = (((left[i] * _ODD_MULTIPLIER) ^ right[i]) * _ODD_MULTIPLIER) >> shift
        correction_slope = 0.0
        correction_square = 0.0
        seen_slope = 0.0
        seen_square = 0.0
        for batch in range(len(starts) - 1):
            for i in range(starts[batch], starts[batch + 1]):
                curvature_so_far = sums[places[i], 1]
                if curvature_so_far > 0:
                    correction = sums[places[i], 0] / (curvature_so_far + _PRIOR_CURVATURE)
                    correction_slope += errors[i] * correction
                    correction_square += curvatures[i] * correction * correction
                    seen_slope += errors[i]
                    seen_square += curvatures[i]
            for i in range(starts[batch], starts[batch + 1]):
                sums[places[i], 0] += errors[i]
                sums[places[i], 1] += curvatures[i]
        for place in places:
            sums[place, 0] = 0
            sums[place, 1] = 0

        # One Newton step for each statistic. Having been seen counts only against not having been.
        seen_share = seen_square / total_curvature
        seen_slope -= seen_share * total_error
        gains[pair] = max(correction_slope, 0.0) ** 2 / (2 * correction_square + 1e-9)
        gains[pair] += seen_slope**2 / (2 * seen_square * (1 - seen_share) + 1.0)
    return gains
