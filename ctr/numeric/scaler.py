"""Normalising numbers by statistics of the stream so far."""

import numpy as np

from ...common.arrays import Float32Array, Float64Array

REACH = 4.0


class Scaler:
    """Maps (rows, fields) raw numbers to the standard score of their signed logarithm, within +-4. NaN stays NaN.

    `moments` are each field's count, mean and squared deviations. They change only in `observe`, so a row's result
    never depends on the rest of its batch.
    """

    def __init__(self, moments: Float64Array) -> None:
        self.moments = moments

    def __call__(self, numbers: Float64Array) -> Float32Array:
        count, mean, squares = self.moments
        spread = np.sqrt(squares / np.maximum(count, 1))
        scores = (_signed_log(numbers) - mean) / np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)
        return scores.clip(-REACH, REACH).astype(np.float32, order="C")

    def observe(self, numbers: Float64Array) -> None:
        (count, mean, squares), logs = self.moments, _signed_log(numbers)
        known = ~np.isnan(logs)
        count += known.sum(0)
        before = np.where(known, logs - mean, 0)
        change = before.sum(0) / np.maximum(count, 1)
        mean += change
        squares += np.maximum((before * (before - change)).sum(0), 0)


def _signed_log(numbers: Float64Array) -> Float64Array:
    return np.copysign(np.minimum(np.log1p(np.abs(numbers)), 710), numbers)
