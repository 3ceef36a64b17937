"""Keeps a service's model current from a background thread, so that a prediction neither asks for it nor loads it.

A prediction takes the model that the thread saw last. It asks the store itself only when that will not do: there is
no usable model, the thread's last look failed, or the store has been rolled back since. So an error is never stale,
and a model is never used with the vectors of another generation.

A service with time to spare calls `catch_up` first. A program that publishes and then predicts so gets its own model.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from ...common.errors import DamagedData, FidstoreError, ModelNotGiven
from ...common.periodic import periodically
from ...store import Store, open_store
from ..network.network import Design, Network
from .generations import in_one_generation
from .predictor import Predictor

WATCH_SECONDS = 0.1
CATCH_UP_SECONDS = 0.25  # a model that takes longer to load is not waited for

_log = logging.getLogger("fidstore.service")


class Served(NamedTuple):
    """A model, and the generation of the store whose vectors it goes with."""

    network: Network
    version: int
    generation: int


class ModelWatcher:
    """Owns the thread, and the model that it saw last. Threads may share one."""

    def __init__(self, store: Store, predictor: Predictor) -> None:
        self._store = store
        self._predictor = predictor
        self._served: Served | None = None  # always None while no thread watches
        self._was_refused = False  # the blob may be a caller's own, so no more of it is fetched until a call can use it
        self._catching_up: threading.Thread | None = None
        self._lock = threading.Lock()  # one look at a time; it guards the next two
        self._warm_design: Design | None = None
        self._last_fault = ""

    def current(self) -> Served:
        """Return the model to predict with, or raise as `Predictor.newest` does."""
        served = self._served
        if served is None or served.generation != self._store.generation:
            served = self._newest()
            self._was_refused = False
        return served

    def catch_up(self) -> None:
        """Ask the store for a newer model now. If there is one, one caller waits a moment for it to load."""
        served = self._served
        thread = self._catching_up
        if served is None or (thread is not None and thread.is_alive()) or self._predictor.is_newest(served.version):
            return
        thread = threading.Thread(target=self._look, name="fidstore-catch-up", daemon=True)
        thread.start()
        self._catching_up = thread
        thread.join(CATCH_UP_SECONDS)

    def prepare(self) -> None:
        """Load the model and warm it up. If one is yet to come, import torch, which takes seconds."""
        if self._load() is None and self._store.spec.targets:
            import_module("torch")

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            self._look()
            with periodically(WATCH_SECONDS, self._look, name="fidstore-model"):
                yield
        finally:
            if self._catching_up is not None:
                self._catching_up.join()
            self._served = None

    def _newest(self) -> Served:
        return in_one_generation(self._store, lambda: Served(*self._predictor.newest(), self._store.generation))

    def _look(self) -> None:
        with self._lock:
            self._served = None if self._was_refused else self._load()

    def _load(self) -> Served | None:
        """Return the newest model, warmed up; or None, and then each prediction meets the error and reports it."""
        try:
            served = self._newest()
            if served.network.design != self._warm_design:
                self._warm_design = served.network.design
                self._warm_up(served.network)
        except FidstoreError as error:
            self._was_refused = isinstance(error, DamagedData | ModelNotGiven)
            return None
        except Exception as error:
            if repr(error) != self._last_fault:
                self._last_fault = repr(error)
                _log.exception("The model could not be loaded")
            return None
        return served

    def _warm_up(self, network: Network) -> None:
        """Load the kernels of a prediction. It reads a scratch store, so that it renews no row and is not traffic."""
        with open_store("memory://", self._store.spec) as scratch:
            for rows in (1, 2):  # Numba compiles once for each memory layout, and a single row has every layout
                network.predict(scratch, network.featurizer([{}] * rows))
