"""Standardising numbers by the mean and variance of the stream so far."""

import numpy as np

from ...common.arrays import Float32Array, Float64Array

MAX_DEVIATIONS = 4.0
_MAX_LOG = 710  # just above the logarithm of the largest float64; infinity is taken as this


class Scaler:
    """Maps (examples, slots) raw numbers to the z-score of their signed logarithm, clipped to +-4. NaN stays NaN.

    `moments` is (3, slots): each slot's count, mean, and sum of squared deviations. Only `observe` changes it, so an
    example's result never depends on the rest of its batch.
    """

    def __init__(self, moments: Float64Array) -> None:
        self.moments = moments

    def __call__(self, numbers: Float64Array) -> Float32Array:
        count, mean, squares = self.moments
        deviation = np.sqrt(squares / np.maximum(count, 1))
        varies = deviation > 1e-12 * np.abs(mean)
        standardised = (_signed_log(numbers) - mean) / np.where(varies, deviation, 1.0)
        return standardised.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS).astype(np.float32, order="C")

    def raw(self, slot: int, standardised: Float32Array) -> Float64Array:
        """Return the raw numbers of one slot that have these standardised values."""
        count, mean, squares = self.moments[:, slot]
        logs = (mean + standardised * np.sqrt(squares / max(count, 1))).clip(1 - _MAX_LOG, _MAX_LOG - 1)
        return np.copysign(np.expm1(np.abs(logs)), logs)

    def observe(self, numbers: Float64Array) -> None:
        """Add a batch to the moments, by Welford's method."""
        count, mean, squares = self.moments
        logs = _signed_log(numbers)
        known = ~np.isnan(logs)
        offsets = np.where(known, logs - mean, 0)
        batch_count, batch_sum, batch_squares = np.stack([known, offsets, offsets * offsets]).sum(1)

        count += batch_count
        shift = batch_sum / np.maximum(count, 1)
        mean += shift
        squares += np.maximum(batch_squares - shift * batch_sum, 0)


def _signed_log(numbers: Float64Array) -> Float64Array:
    return np.copysign(np.minimum(np.log1p(np.abs(numbers)), _MAX_LOG), numbers)
