"""A store as a torch module."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple
from uuid import uuid4

import numpy as np
import torch

from ..common.arrays import joined
from ..featurizer import Batch, Featurizer, FidstoreError, InputError
from ..featurizer.batch import as_floats
from ..store import Applied, Store, StoreFull, StoreUnavailable


class Vectors(dict[str, torch.Tensor]):
    """`{slot: (rows, dim)}`. A sequence is (rows, length, dim), padded with zeros, and has its `lengths[slot]`."""

    def __init__(self, batch: Batch, cells: torch.Tensor) -> None:
        super().__init__(batch.by_slot(cells))
        self.batch = batch
        self.lengths = {
            name: torch.tensor(lengths, dtype=torch.int64, device=cells.device)
            for name, lengths in batch.sequence_lengths.items()
        }


class StepForgotten(FidstoreError, RuntimeError):
    pass


class _Call(NamedTuple):
    number: int
    batch: Batch
    gradient: torch.Tensor


class _Tap(torch.autograd.Function):
    """Passes vectors on, and files their gradient under the call. A call with no backward pass leaves no trace."""

    numbers = itertools.count()

    @staticmethod
    def forward(ctx: Any, cells: torch.Tensor, batch: Batch, pending: dict[int, _Call]) -> torch.Tensor:
        ctx.number, ctx.batch, ctx.pending = next(_Tap.numbers), batch, pending
        return cells.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, None, None]:
        earlier = ctx.pending.get(ctx.number)
        total = gradients[0].detach() if earlier is None else earlier.gradient + gradients[0].detach()
        ctx.pending[ctx.number] = _Call(ctx.number, ctx.batch, total)
        return None, None, None


class RemoteEmbeddings(torch.nn.Module):
    """Looks vectors up in `forward`, and sends their gradients to the store in `step`.

    The store has its own optimizer, which expects the gradients of a summed loss. With `loss_reduction="mean"`, as for
    torch's losses, each call's gradients are multiplied by its number of rows. The calls between two steps make one
    update; `eval()` and `no_grad` record nothing. After `max_pending` backward passes with no step, `forward` raises.
    """

    def __init__(
        self,
        store: Store,
        *,
        slots: Iterable[str] | None = None,
        loss_reduction: Literal["mean", "sum"] = "mean",
        max_pending: int = 32,
    ) -> None:
        super().__init__()
        self._pending: dict[int, _Call] = {}
        self._unsent: list[dict[str, Any]] = []
        if loss_reduction not in ("mean", "sum"):
            raise InputError(f'loss_reduction should be "mean" or "sum", not {loss_reduction!r}.')
        self.store, self.loss_reduction, self.max_pending = store, loss_reduction, max_pending
        self.featurizer = Featurizer(store.spec, slots=slots)
        self._serving_featurizer = Featurizer(store.spec, slots=self.dims, outcomes="ignored")
        self.register_buffer("_like", torch.empty(0), persistent=False)  # follows `.to()`

    @property
    def dims(self) -> dict[str, int]:
        """The width of each slot's vectors, in the order of `forward`'s result."""
        return {feature.name: feature.dim for feature in self.featurizer.features}

    def forward(self, rows: Any, *, context: Mapping[str, Any] | None = None) -> Vectors:
        """Take anything that a `Featurizer` takes, or a `Batch`."""
        featurizer = self.featurizer if self._recording else self._serving_featurizer
        batch = rows if isinstance(rows, Batch) else featurizer(rows, context=context)
        return Vectors(batch, self.cells(batch, self.store.lookup(batch)))

    @property
    def _recording(self) -> bool:
        return self.training and torch.is_grad_enabled()

    def cells(self, batch: Batch, vectors: np.ndarray) -> torch.Tensor:
        """Pool a batch's looked-up vectors into one matrix, whose gradient `step` will send."""
        cells = torch.from_numpy(batch.to_cells(vectors)).to(self.get_buffer("_like"))
        if not self._recording:
            return cells
        if (waiting := len(self._pending) + len(self._unsent)) >= self.max_pending:
            raise StepForgotten(
                f"The gradients of {waiting} calls have not been sent, so the vectors do not learn. "
                "Call step() after loss.backward(), or raise max_pending."
            )
        return _Tap.apply(cells.requires_grad_(), batch, self._pending)  # pyright: ignore[reportReturnType]

    def step(self, *, time: Any = None, labels: Any = None) -> Applied | None:
        """Send the gradients since the last step as one update; None if there are none.

        Give `time` and `labels` (one per row) if the spec uses them and the rows did not carry them.
        If the store is away, the next `step` sends the same update again, so it is applied once.
        """
        calls = sorted(self._pending.values(), key=lambda call: call.number)
        self._pending.clear()
        if calls:
            self._unsent.append(self._update(calls, time, labels))
        applied = None
        while self._unsent:
            update = self._unsent.pop(0)
            try:
                applied = self.store.update(**update)
            except (StoreUnavailable, StoreFull):
                self._unsent.insert(0, update)
                raise
        return applied

    def _update(self, calls: list[_Call], time: Any, labels: Any) -> dict[str, Any]:
        batches, gradients = [call.batch for call in calls], []
        for call in calls:
            scale = len(call.batch) if self.loss_reduction == "mean" else 1
            gradient = call.batch.from_cells(call.gradient.to("cpu", torch.float32).contiguous().numpy())
            gradients.append(gradient * np.float32(scale) if scale != 1 else gradient)
        by_row = [batch.labels for batch in batches]
        if labels is not None:
            ends = np.cumsum([len(batch) for batch in batches])
            by_row = np.split(as_floats(labels, (ends[-1],), "The labels, one for each row,", kinds="fiub"), ends[:-1])
        coded = any(batch.codes is not None for batch in batches)
        weighted = any(batch.weights is not None for batch in batches)
        times = [batch.times for batch in batches if batch.times is not None]
        return {
            "fids": joined([batch.fids for batch in batches]),
            "codes": joined([_codes(batch) for batch in batches]) if coded else None,
            "gradients": joined(gradients),
            "request_id": uuid4().hex,
            "labels": None
            if any(each is None for each in by_row)
            else joined(list(map(Batch.per_fid, batches, by_row))),
            "weights": joined([batch.per_fid(_weights(batch)) for batch in batches]) if weighted else None,
            "time": joined(times) if time is None and times else time,
        }

    def discard(self) -> None:
        """Drop the gradients that have not been sent."""
        self._pending.clear()
        self._unsent.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as an average of the model, must not send this one's gradients too."""
        return super().__getstate__() | {"_pending": {}, "_unsent": []}

    def __del__(self) -> None:
        if self.__dict__.get("_pending"):
            warnings.warn(
                "RemoteEmbeddings has gradients that were never sent. Call step() after backward().", stacklevel=1
            )


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch), np.float32) if batch.weights is None else batch.weights


def _codes(batch: Batch) -> np.ndarray:
    return np.zeros_like(batch.fids) if batch.codes is None else batch.codes
