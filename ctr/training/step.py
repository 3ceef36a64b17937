"""One step of online learning: predict some examples, then update the store and the dense model with their labels."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import Float32Array
from ...featurizer import Batch
from ...store import Mark, Store
from ..network.core import Learner, LinearCore
from ..network.network import Network
from ..network.state import copied, load_into

CallStore = Callable[[Callable[[], Any]], Any]
"""Makes one call to the store. It may wait and repeat the call: a repeated update is applied once."""


def weights_of(batch: Batch) -> Float32Array:
    return np.ones(len(batch), np.float32) if batch.weights is None else batch.weights


class Step(NamedTuple):
    network: Network
    learner: Learner
    updater: ThreadPoolExecutor | None
    """The thread that waits for the store's update while the dense weights step. With none, they take turns."""

    def learn(
        self,
        store: Store,
        call_store: CallStore,
        batch: Batch,
        mark: Mark | None,
        fence: int | None,
        whole: tuple[Float32Array, Float32Array] | None = None,
        agreed: AbstractContextManager[None] | None = None,
    ) -> np.ndarray:
        """Learn a prepared batch, and return the (examples, tasks) predicted beforehand.

        An error leaves the model as it was.
        If the batch is one rank's share, `whole` has the labels and weights of all ranks, and `agreed`
        encloses the work between the lookup and the update.
        """
        network = self.network
        labels = batch.task_labels
        assert labels is not None
        weights = weights_of(batch)

        pooled, counts = call_store(partial(network.look_up, store, batch))

        # An error on the way to the store's update takes back every change to the model.
        with ExitStack() as undo:
            with agreed or nullcontext():
                # Predict.
                inputs = network.inputs(batch, pooled, counts)
                terms = network.core(inputs)
                predicted = network.last_layer.outputs(inputs.dense, terms)

                # Compute the gradients.
                undo.callback(load_into, network.statistics(), copied(network.statistics()))
                is_first_batch = network.base_rate.rows == 0
                network.observe(inputs, *(whole or (labels, weights)))
                if is_first_batch:  # there were no statistics to scale its inputs by
                    inputs = network.inputs(batch, pooled, counts)
                supervision = network.tasks.supervision(labels, weights)
                derivatives = network.last_layer.derivatives(inputs.dense, terms, supervision)
                undo.callback(self.learner.undo)
                gradients = self.learner.backward(inputs, supervision, derivatives.term_gradients)

            update = partial(
                store.update,
                batch,
                batch.unpool_matrix(gradients),
                dim=network.shape.dim,
                weights=network.count_weights(batch, weights),
                request_id=secrets.token_hex(16),
                mark=mark,
                fence=fence,
            )
            self._update_and_step(partial(call_store, update), store.in_process)
            undo.pop_all()

        # The store has the batch, so the last layer may take it in too.
        network.last_layer.learn(derivatives, ~np.isnan(labels))
        return predicted

    def _update_and_step(self, update: Callable[[], Any], in_process: bool) -> None:
        """Send the vectors' gradients to the store, and step the dense weights."""
        if self.updater is None or in_process or isinstance(self.network.core, LinearCore):
            update()
            self.learner.step()
            return
        # The dense step fills the wait for the store. It must be undoable, since the store may yet refuse.
        updated = self.updater.submit(update)
        try:
            self.learner.step(undoable=True)
        finally:
            wait([updated])
        updated.result()
