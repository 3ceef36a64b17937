"""The side of every rank but 0: carry out rank 0's orders until the job ends."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from ....common.errors import FidstoreError, RankFailed, StoreError
from ....featurizer import Spec
from ....store import Store, open_store
from ....store.open import is_in_memory
from ...models.custom import require_flag
from ...network.network import Design
from ...ranks.group import Ranks
from ...ranks.meeting import Groups
from ...ranks.orders import END, Order, receive_order
from ...ranks.store import CollectiveStore
from ..trainer import Trainer
from . import wire
from .leader import lease_digest
from .parsing import parse_for_leader
from .share import Share, load_statistics

_PARSER_END_SECONDS = 2

T = TypeVar("T")


def follow(groups: Groups, store_url: str, device: str, stop: threading.Event, model: str | None = None) -> None:
    """Work for rank 0 until it ends the job. Setting `stop` asks it to. `model` is this process's own --model."""
    parser = threading.Thread(target=parse_for_leader, args=(groups.parsing, stop), name="fidstore-parser", daemon=True)
    parser.start()
    try:
        with ExitStack() as resources:
            _Follower(groups.learning, store_url, device, model, stop, resources).run()
    finally:
        parser.join(_PARSER_END_SECONDS)


class _BatchGivenUp(Exception):
    """Rank 0 does not try a failed call again, and has sent another order instead."""

    def __init__(self, order: Order) -> None:
        self.order = order


class _Follower:
    """Owns this rank's copy of the dense model. Its store is opened at the first order, and closed by `resources`."""

    def __init__(
        self, ranks: Ranks, store_url: str, device: str, model: str | None, stop: threading.Event, resources: ExitStack
    ) -> None:
        self._ranks = ranks
        self._store_url = store_url
        self._device = device
        self._model = model
        self._stop = stop
        self._resources = resources
        self._store: Store | None = None

    def run(self) -> None:
        actions = {"model": self._take_model, "learn": self._learn, "average": self._average}
        order = receive_order(self._ranks, self._stop)
        while order.kind != END:
            try:
                actions[order.kind](order)
                order = receive_order(self._ranks, self._stop)
            except _BatchGivenUp as given_up:
                order = given_up.order

    def _take_model(self, order: Order) -> None:
        failure = None
        try:
            store = self._store or self._open_store(Spec.from_dict(order.note["spec"]), order.note["lease"])
            self._store = store
            store.refresh_spec()
            require_flag(Design.from_dict(order.note["design"]), self._model)
            trainer = Trainer(store, **order.note["design"], device=self._device, seed=self._ranks.rank)
            trainer.restore(wire.unpack(order.data))
            trainer.learner.ranks = self._ranks.size
            self._step = trainer.step
            self._like = trainer.network.prepare(trainer.network.featurizer([]))
            self._share = Share(CollectiveStore(store, self._ranks.process_group))
        except FidstoreError as error:
            failure = error
        self._ranks.share_errors(failure)

    def _open_store(self, spec: Spec, lease: str | None) -> Store:
        """With `memory://`, rank 0 owns the only shard, and this rank's store stays empty."""
        if lease is None:
            return self._resources.enter_context(open_store("memory://", spec))
        if not is_in_memory(self._store_url):
            store = self._resources.enter_context(open_store(self._store_url, name=spec.name))
            if lease_digest(store) == lease:
                return store
        raise StoreError("This rank's store is not rank 0's. Give every host the same --store.")

    def _learn(self, order: Order) -> None:
        arrays = wire.unpack(order.data)
        own = wire.batch_of(arrays, self._like)
        self._share.learn(
            self._step, self._call_together, own, arrays["all_labels"], arrays["all_weights"], mark=None, fence=None
        )

    def _average(self, order: Order) -> None:
        load_statistics(self._step, wire.unpack(order.data))
        self._share.average(self._step, order.note["examples"])

    def _call_together(self, call: Callable[[], T]) -> T:
        """All ranks get the same error from a collective call, and rank 0 decides whether to try again."""
        while True:
            try:
                return call()
            except RankFailed:
                raise
            except FidstoreError:
                order = receive_order(self._ranks, self._stop)
                if order.kind != "retry":
                    raise _BatchGivenUp(order) from None
