"""What a network predicts: each task's loss, and the scale that all tasks learn on.

Every task has a logit. A binary task predicts sigmoid(logit), and learns by log-loss. A task with squared loss predicts

    mean + deviation * logit / 2

and learns by the squared error, scaled so that the gradient and the Hessian are as large as those of a click whose rate
is a half. So one learning rate and one L2 penalty suit both kinds, whatever the unit of the labels.
"""

import math
from typing import NamedTuple

import numpy as np

from ...common.arrays import BoolArray, Float32Array, Float64Array
from ...common.errors import InputError, quote
from ...common.jit import kernel
from ...featurizer import Spec, Target
from .base_rate import TOTALS, BaseRate, BaseValue

_MAX_LOGIT = 15.0  # a binary task's logits are clipped here, so that no probability is exactly 0 or 1
_MAX_GRADIENT = 200.0  # of an example's squared loss. Only a user's model that is far off its labels' scale meets it.


class Supervision(NamedTuple):
    """(examples, tasks) labels on the scale of learning, and weights whose mean is 1. A missing label has weight 0."""

    labels: Float32Array
    weights: Float32Array


class Tasks:
    """Owns `totals`, (tasks, TOTALS). Each task's `BaseRate` keeps its numbers in one line of it.

    The input kept `negative_rate` of the first task's negatives. That task learns the stream as it comes, and its
    predictions are corrected. For the other tasks, each of those negatives stands for the dropped ones too.
    """

    def __init__(self, spec: Spec, negative_rate: float) -> None:
        self.targets = spec.targets or (Target("label", "label"),)  # a `Batch` may bring labels that the spec lacks
        self.is_value = np.array([target.loss == "mse" for target in self.targets])
        if negative_rate < 1 and self.is_value[0]:
            raise InputError(
                f"A negative rate is about the first task's negatives, but {quote(self.targets[0].name)} has squared "
                "loss. Put the binary task that the rows were dropped by first."
            )
        self._negative_rate = negative_rate
        self.totals = np.zeros((len(self.targets), TOTALS))
        kinds = [BaseValue if is_value else BaseRate for is_value in self.is_value]
        self.base_rates = [kind(totals) for kind, totals in zip(kinds, self.totals, strict=True)]
        self.base_values = {task: each for task, each in enumerate(self.base_rates) if isinstance(each, BaseValue)}

    def __len__(self) -> int:
        return len(self.targets)

    def bound(self, labels: Float32Array) -> Float32Array:
        """Return (examples, tasks) labels with each absurd value clipped."""
        bounded = labels.copy()
        for task, base in self.base_values.items():
            bounded[:, task] = base.bound(labels[:, task])
        return bounded

    def observe(self, labels: Float32Array, weights: Float32Array) -> None:
        """Add (examples, tasks) labels and (examples,) weights to the base rates."""
        task_weights = self._task_weights(labels, weights)
        for task, base_rate in enumerate(self.base_rates):
            base_rate.observe(labels[:, task], task_weights[:, task])

    def supervision(self, labels: Float32Array, weights: Float32Array) -> Supervision:
        task_weights = self._task_weights(labels, weights)
        task_weights /= np.array([each.mean_weight for each in self.base_rates], np.float32)
        scaled = labels.copy()
        for task, base in self.base_values.items():
            scaled[:, task] = (labels[:, task].astype(np.float64) - base.mean) / (2 * base.deviation)
        missing = np.isnan(labels)
        scaled[missing] = 0
        task_weights[missing] = 0
        return Supervision(scaled, task_weights)

    def _task_weights(self, labels: Float32Array, weights: Float32Array) -> Float32Array:
        task_weights = weights[:, None].repeat(len(self), 1)
        if self._negative_rate < 1 and len(self) > 1:
            task_weights[labels[:, 0] == 0, 1:] /= self._negative_rate
        return task_weights

    def derivatives(self, logits: Float32Array, supervision: Supervision) -> tuple[Float32Array, Float32Array]:
        """Return the first and second derivative of each example's weighted loss by each task's logit."""
        return _derivatives(logits, *supervision, self.is_value)

    def outputs(self, logits: np.ndarray) -> Float64Array:
        """Return (examples, tasks) probabilities and values, of the stream as it was before negatives were dropped."""
        logits = logits.astype(np.float64)
        if self._negative_rate < 1:
            logits[:, 0] += math.log(self._negative_rate)
        outputs = 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -_MAX_LOGIT), _MAX_LOGIT)))
        for task, base in self.base_values.items():
            outputs[:, task] = base.mean + logits[:, task] * (base.deviation / 2)
        return outputs

    def label_variance(self) -> float:
        """How much an example teaches: the largest variance of any task's label, on the scale of learning."""
        return max(each.rate * (1 - each.rate) for each in self.base_rates)


@kernel
def _derivatives(
    logits: Float32Array, labels: Float32Array, weights: Float32Array, is_value: BoolArray
) -> tuple[Float32Array, Float32Array]:
    gradients = np.empty_like(logits)
    hessians = np.empty_like(logits)
    for example in range(len(logits)):
        for task in range(len(is_value)):
            logit = logits[example, task]
            weight = weights[example, task]
            if is_value[task]:
                error = logit / 4 - labels[example, task]
                gradients[example, task] = weight * min(max(error, -_MAX_GRADIENT), _MAX_GRADIENT)
                hessians[example, task] = weight / 4
            else:
                probability = np.float32(1) / (np.float32(1) + np.exp(-logit))
                gradients[example, task] = weight * (probability - labels[example, task])
                hessians[example, task] = weight * probability * (1 - probability)
    return gradients, hessians
