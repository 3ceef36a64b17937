"""What featurized batches bring to an update, besides their gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array, joined
from ..featurizer import Batch, Spec


class BatchFields(NamedTuple):
    """Arguments of `Store.update`, by name. `time` has one entry for each example, and the others one for each FID."""

    fids: Int64Array
    codes: Int64Array | None
    labels: Float32Array | None
    weights: Float32Array | None
    time: Float64Array | None


def join_batches(spec: Spec, batches: Sequence[Batch]) -> BatchFields:
    """Join one or more batches, which may have different slots."""
    labels = None
    weights = None
    if spec.counted and any(batch.labels is not None for batch in batches):
        labels = joined([_labels(spec, batch) for batch in batches])
    if spec.counted and (len(batches) > 1 or batches[0].weights is not None):
        weights = joined([_weights(batch, others_have_labels=labels is not None) for batch in batches])
    times = [batch.times for batch in batches if batch.times is not None]
    return BatchFields(
        fids=joined([batch.fids for batch in batches]),
        codes=join_codes([(batch.fids, batch.codes) for batch in batches]),
        labels=labels,
        weights=weights,
        time=joined(times) if times else None,
    )


def join_codes(parts: Sequence[tuple[Int64Array, Int64Array | None]]) -> Int64Array | None:
    """Return the codes of several (FIDs, codes) pairs, with 0 where there are none; or None if no pair has any."""
    if all(codes is None for _, codes in parts):
        return None
    return joined([np.zeros_like(fids) if codes is None else codes for fids, codes in parts])


def _labels(spec: Spec, batch: Batch) -> Float32Array:
    if batch.labels is None:
        return np.zeros(spec.label_shape(len(batch.fids)), np.float32)
    return batch.per_fid(batch.labels)


def _weights(batch: Batch, others_have_labels: bool) -> Float32Array:
    """Beside labelled batches, one without labels has weight 0, so that it adds nothing to the counts."""
    if batch.labels is None and others_have_labels:
        return _per_fid(batch, None, 0)
    return _per_fid(batch, batch.weights, 1)


def _per_fid(batch: Batch, per_example: Float32Array | None, otherwise: float) -> Float32Array:
    if per_example is None:
        return np.full(len(batch.fids), otherwise, np.float32)
    return batch.per_fid(per_example)
