"""The torch module whose forward pass looks vectors up in a store."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import torch

from ...common.errors import FidstoreError
from ...featurizer import Batch, Featurizer
from ...store import Applied, Store
from ..ranks.store import CollectiveStore
from .eager import eager
from .optimizer import StoreOptimizer


class Vectors(dict[str, torch.Tensor]):
    """`{slot: (rows, dim)}`. A sequence is (rows, length, dim), padded with zeros, and has its `lengths[slot]`."""

    def __init__(self, batch: Batch, pooled: torch.Tensor) -> None:
        super().__init__(batch.by_slot(pooled))
        self.batch = batch
        self.lengths = {
            name: torch.tensor(lengths, dtype=torch.int64, device=pooled.device)
            for name, lengths in batch.sequence_lengths.items()
        }


class StepForgotten(FidstoreError, RuntimeError):
    """Gradients pile up, and no step sends them to the store."""


class RemoteEmbeddings(torch.nn.Module):
    """Looks vectors up in `forward`. Its `optimizer` sends their gradients to the store.

    The store expects the gradients of a summed loss. With `loss_reduction="mean"`, the default of torch's losses, they
    are multiplied by the number of examples. The calls between two steps make one update. Under `eval()` or `no_grad`
    nothing is recorded. Once the gradients of `max_pending` calls are unsent, `forward` raises `StepForgotten`.

    With a `process_group`, each rank owns some of the store's shards. `forward` and `step` are then collective: every
    rank must call them equally often, with no rows if it has none, and the ranks' gradients make one update.
    """

    def __init__(
        self,
        store: Store,
        *,
        slots: Iterable[str] | None = None,
        loss_reduction: Literal["mean", "sum"] = "mean",
        max_pending: int = 32,
        process_group: Any = None,
    ) -> None:
        super().__init__()
        self.store = store if process_group is None else CollectiveStore(store, process_group)
        self.loss_reduction: Literal["mean", "sum"] = loss_reduction
        self.max_pending = max_pending
        self.optimizer = StoreOptimizer(self.store, loss_reduction)
        self.featurizer = Featurizer(store.spec, slots=slots)
        self._serving_featurizer = Featurizer(store.spec, slots=self.dims, outcomes="ignored")
        self.register_buffer("_like", torch.empty(0), persistent=False)  # gets its device and dtype from `.to()`

    @property
    def dims(self) -> dict[str, int]:
        """The width of each slot's vectors, in the order of `forward`'s result."""
        return {feature.name: feature.dim for feature in self.featurizer.features}

    @eager
    def forward(self, rows: Any, *, context: Mapping[str, Any] | None = None) -> Vectors:
        """Take anything that a `Featurizer` takes, or a `Batch`."""
        recording = self.training and torch.is_grad_enabled()
        if recording:
            self._check_steps_are_taken()
        featurizer = self.featurizer if recording else self._serving_featurizer
        batch = rows if isinstance(rows, Batch) else featurizer(rows, context=context)
        pooled = torch.from_numpy(batch.pool_matrix(self.store.lookup(batch)))
        like = self.get_buffer("_like")
        if not recording:
            return Vectors(batch, pooled.to(like))
        return Vectors(batch, self.optimizer.pending.track(batch, pooled.to(like.device), like.dtype))

    def _check_steps_are_taken(self) -> None:
        unsent = len(self.optimizer.pending.calls()) + len(self.optimizer.outbox.updates)
        if unsent >= self.max_pending:
            raise StepForgotten(
                f"The gradients of {unsent} calls have not been sent, so the vectors do not learn. "
                "Call step() after loss.backward(), or raise max_pending."
            )

    def step(self, **options: Any) -> Applied | None:
        """The same as `optimizer.step`."""
        return self.optimizer.step(**options)

    def parameters(self, recurse: bool = True) -> Iterator[Any]:
        """Yield the vectors that have gradients now, for clipping. A parent module's `parameters` leaves them out."""
        yield from super().parameters(recurse)
        yield from (call.leaf for call in self.optimizer.pending.calls())

    def discard(self) -> None:
        """Drop all gradients that have not been sent, even those of a step that failed."""
        self.optimizer.zero_grad()
        self.optimizer.outbox.updates.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as an average of the model, gets an optimizer of its own and none of these gradients."""
        return {name: value for name, value in super().__getstate__().items() if name != "optimizer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.optimizer = StoreOptimizer(self.store, self.loss_reduction)

    def __del__(self) -> None:
        if "optimizer" in vars(self) and self.optimizer.pending.calls():
            warnings.warn(
                "RemoteEmbeddings has gradients that were never sent. Call step() after backward().", stacklevel=1
            )
