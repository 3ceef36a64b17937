"""The gradients of looked-up vectors, from `backward` until the next step. Nothing here talks to a store.

The vectors of each call become one leaf tensor, so autograd adds their gradient up in its `grad`, as for a parameter.
A call is remembered only once a backward pass has reached it. One that is never differentiated leaves no trace.
"""

import itertools
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from ...common.arrays import Float32Array
from ...featurizer import Batch
from .autograd_probes import ScaleWatch, backward_pass_id


@dataclass
class _Loss:
    """The loss of one backward pass. It is taken to be a mean over the rows of the smallest call that it reached.

    With B users in one call and 10 B negatives in another, that is B.
    """

    examples: int


# Shared by all modules, since the towers of one model may each have their own.
_losses: WeakValueDictionary[int, _Loss] = WeakValueDictionary()


@dataclass
class Call:
    """One `forward` that a backward pass has reached. `leaf` holds its pooled vectors, and their gradient."""

    batch: Batch
    leaf: Tensor
    watch: ScaleWatch
    losses: list[_Loss] = field(default_factory=list)

    @property
    def examples(self) -> int:
        """How many examples its loss is a mean over."""
        return min((loss.examples for loss in self.losses), default=0)

    def gradients(self, factor: float) -> Float32Array:
        """Return (FIDs, width): the gradient of each FID, times `factor`."""
        assert self.leaf.grad is not None
        return self.batch.unpool_matrix((self.leaf.grad * factor).cpu().contiguous().numpy())


class PendingGradients:
    """Owns the calls that have gradients. It keeps the list `leaves`, an optimizer's parameters, in step with them."""

    def __init__(self, leaves: list[Tensor]) -> None:
        self._leaves = leaves
        self._calls: dict[int, Call] = {}
        self._numbers = itertools.count()

    def track(self, batch: Batch, pooled: Tensor, dtype: torch.dtype) -> Tensor:
        """Return a copy of float32 pooled vectors in the model's dtype, whose gradient will be kept here."""
        leaf = pooled.requires_grad_()
        tracked = leaf.to(dtype, copy=True)  # unlike a leaf, it may be changed in place
        leaf.register_post_accumulate_grad_hook(partial(self._reached, next(self._numbers), batch, ScaleWatch(tracked)))
        return tracked

    def _reached(self, number: int, batch: Batch, watch: ScaleWatch, leaf: Tensor) -> None:
        if number not in self._calls:
            self._calls[number] = Call(batch, leaf, watch)
            self._leaves.append(leaf)
        if len(batch):
            loss = _losses.setdefault(backward_pass_id(), _Loss(len(batch)))
            loss.examples = min(loss.examples, len(batch))
            self._calls[number].losses.append(loss)

    def calls(self) -> list[Call]:
        """Return the calls that have gradients, in the order in which they were made."""
        if any(leaf.grad is None for leaf in self._leaves):  # as `Module.zero_grad` leaves them
            self._calls = {number: call for number, call in self._calls.items() if call.leaf.grad is not None}
            self._leaves[:] = [call.leaf for call in self._calls.values()]
        return [self._calls[number] for number in sorted(self._calls)]

    def clear(self) -> None:
        for leaf in self._leaves:
            leaf.grad = None
        self._leaves.clear()
        self._calls.clear()
