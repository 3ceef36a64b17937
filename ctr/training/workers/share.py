"""What every rank does with its share of a batch, and how the ranks' dense models are averaged."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import pairwise

import numpy as np

from ....common.arrays import Float32Array
from ....common.errors import BadModel
from ....featurizer import Batch
from ....store import Mark
from ...models.custom import is_custom
from ...network.state import State, load_into, prefixed, under
from ...ranks.store import CollectiveStore
from ..step import CallStore, Step


def share_slices(examples: int, ranks: int) -> list[slice]:
    """Return each rank's consecutive examples. Rank 0 has some if there are any.

    >>> [(each.start, each.stop) for each in share_slices(2, 3)]
    [(0, 1), (1, 2), (2, 2)]
    """
    return [slice(*ends) for ends in pairwise(-(-examples * rank // ranks) for rank in range(ranks + 1))]


class Share:
    """One rank's part in learning. Both methods are collective."""

    def __init__(self, store: CollectiveStore) -> None:
        self._store = store
        self._ranks = store.ranks
        ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", self._ranks.size))  # which torchrun sets
        self._has_spare_core = (os.cpu_count() or 1) >= 2 * ranks_here

    def learn(
        self,
        step: Step,
        call_store: CallStore,
        own: Batch,
        labels: Float32Array,
        weights: Float32Array,
        mark: Mark | None,
        fence: int | None,
    ) -> np.ndarray:
        """Learn this rank's examples. `labels` and `weights` are of the whole batch, as are rank 0's predictions."""
        if not self._has_spare_core:  # a second thread would only delay the exchange, which every rank waits for
            step = step._replace(updater=None)
        agreed = self._agreed(call_store) if is_custom(step.network.design.model) else nullcontext()
        if len(own):
            predicted = step.learn(self._store, call_store, own, mark, fence, (labels, weights), agreed)
        else:  # it still owns shards
            network = step.network
            call_store(partial(network.look_up, self._store, own))
            with agreed:
                no_gradients = np.zeros((0, network.shape.dim), np.float32)
            call_store(partial(self._store.update, own.fids, no_gradients, dim=network.shape.dim))
            network.tasks.observe(labels, weights)
            predicted = np.zeros((0, len(network.tasks)))
        ranks = self._ranks
        sizes = [each.stop - each.start if ranks.rank == 0 else 0 for each in share_slices(len(labels), ranks.size)]
        return ranks.all_to_all(predicted, [len(own)] + [0] * (ranks.size - 1), sizes)

    @contextmanager
    def _agreed(self, call_store: CallStore) -> Iterator[None]:
        """A user's class may fail on one rank's examples alone. All ranks then raise that error, and none updates."""
        failure = None
        try:
            yield
        except BadModel as error:
            failure = error

        def raise_first() -> None:
            errors = self._ranks.share_errors(failure)
            if errors:
                raise errors[0]

        call_store(raise_first)

    def average(self, step: Step, examples: list[int]) -> None:
        """Replace the dense weights by the ranks' mean, each counted by the examples that it has learned."""
        last_layer = list(step.network.last_layer.weights().values())
        weights = np.concatenate([np.zeros(0, np.float32), *last_layer, *step.learner.weights()])
        weights *= examples[self._ranks.rank] / sum(examples)
        weights = self._ranks.sum(weights)
        for own in last_layer:
            own[:] = weights[: len(own)]
            weights = weights[len(own) :]
        step.learner.load_weights(weights)


def statistics_of(step: Step) -> State:
    """Return what is estimated, not learned. Any rank's examples are a fair sample, so all take rank 0's."""
    return _network_statistics(step) | prefixed("learner.", step.learner.statistics())


def load_statistics(step: Step, statistics: State) -> None:
    load_into(_network_statistics(step), statistics)
    step.learner.load_statistics(under("learner.", statistics))


def _network_statistics(step: Step) -> State:
    return step.network.statistics() | step.network.last_layer.hessians()
