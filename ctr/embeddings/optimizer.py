"""The torch optimizer of a `RemoteEmbeddings`. Its step sends the gradients to the store, which applies them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch

from ...common.errors import InputError, quote
from ...store import Applied, Mark, Store
from ..ranks.store import CollectiveStore
from .eager import eager
from .gradients import Call, PendingGradients
from .updates import JoinedUpdate, Outbox, join_update, with_labels


class StoreOptimizer(torch.optim.Optimizer):
    """Owns the gradients since the last step, and the updates that the store has not yet acknowledged.

    Its parameters are the vectors that have gradients at the moment, so torch can unscale and clip them as usual.
    The learning rate and the optimizer's state are in the store.
    """

    # With this flag, `GradScaler.step` sets `grad_scale` and `found_inf` and always calls `step`, as for torch's fused
    # optimizers. So a step that overflowed can drop its gradients, which would otherwise spoil the next one.
    _step_supports_amp_scaling = True

    def __init__(self, store: Store, loss_reduction: Literal["mean", "sum"]) -> None:
        if loss_reduction not in ("mean", "sum"):
            raise InputError(f'loss_reduction should be "mean" or "sum", not {quote(loss_reduction)}.')
        super().__init__([{"params": []}], {})
        self._store = store
        self._loss_reduction = loss_reduction
        self.pending = PendingGradients(self.param_groups[0]["params"])
        self.outbox = Outbox(store)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients since the last step. An update that waits for the store is kept."""
        self.pending.clear()

    @eager
    def step(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        closure: Callable[[], Any] | None = None,
        *,
        time: Any = None,
        labels: Any = None,
        examples: int | None = None,
        request_id: str | None = None,
        mark: Mark | None = None,
    ) -> Applied | None:
        """Send the gradients since the last step as one update. Return None if nothing was sent.

        Give `time` and `labels` if the spec uses them and the rows did not carry them. The labels are (rows,), or for
        several tasks (rows, tasks) with NaN where there is none. `examples` is how many examples the loss is a mean
        over, if that is not the number of rows in its smallest call.
        With a `request_id` or a `mark`, as for `Store.update`, a job that restarts can repeat a step safely.

        If an argument is missing or wrong, the gradients are kept for another try. If the store is away, the next step
        sends the same update again, and it is applied once.
        """
        if closure is not None:
            with torch.enable_grad():
                closure()
        try:
            return self._step(time, labels, examples, request_id, mark)
        except BaseException:
            # The scaler removes these only after a step that returns, and would multiply its next scale by this one.
            vars(self).pop("grad_scale", None)
            vars(self).pop("found_inf", None)
            raise

    def _step(
        self, time: Any, labels: Any, examples: int | None, request_id: str | None, mark: Mark | None
    ) -> Applied | None:
        if getattr(self, "found_inf", False):
            self.pending.clear()
        calls = self.pending.calls()
        # A rank with no gradients takes part all the same, since it owns shards.
        if not calls and mark is None and not isinstance(self._store, CollectiveStore):
            return self.outbox.send()

        update = self._update(calls, time, labels, examples)
        update.request_id = request_id or update.request_id
        update.mark = mark
        self.outbox.updates.append(update)
        keep_gradients = False
        try:
            return self.outbox.send()
        except InputError:
            # If the store refused this update and its gradients are sound, the caller can correct its time.
            was_refused = update not in self.outbox.updates
            keep_gradients = was_refused and time is not None and np.isfinite(update.gradients).all()
            raise
        finally:
            if not keep_gradients:
                self.pending.clear()

    def _update(self, calls: list[Call], time: Any, labels: Any, examples: int | None) -> JoinedUpdate:
        """Return the update of the summed, unscaled loss, which is what the store's optimizer expects."""
        if examples is not None and (self._loss_reduction != "mean" or not examples > 0):
            raise InputError(f'examples should be above 0, and is only for loss_reduction="mean"; got {examples}.')
        loss_scale = self._loss_scale(calls)
        gradients = []
        for call in calls:
            mean_size = (examples or call.examples) if self._loss_reduction == "mean" else 1
            gradients.append(call.gradients(mean_size / loss_scale))
        batches = [call.batch for call in calls]
        if labels is not None and batches:
            batches = with_labels(self._store.spec, batches, labels)
        return join_update(self._store.spec, batches, gradients, time)

    def _loss_scale(self, calls: list[Call]) -> float:
        """Return the factor by which a `GradScaler` has left the gradients multiplied."""
        called_by_scaler = hasattr(self, "found_inf")
        if called_by_scaler:
            grad_scale = vars(self)["grad_scale"]  # None after `scaler.unscale_`
            return 1.0 if grad_scale is None else float(grad_scale)
        if any(call.watch.scaled for call in calls):
            raise InputError(
                "A GradScaler has scaled this loss, so its gradients are too large to send. "
                "Call scaler.step(embeddings.optimizer) before scaler.update(), in place of embeddings.step()."
            )
        return 1.0
