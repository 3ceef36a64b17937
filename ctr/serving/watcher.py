"""Keeps a service's model current from a background thread, so that a prediction neither asks for it nor loads it.

A prediction takes the model that the thread saw last. It asks the store itself only when that will not do: there is
no usable model, the thread's last look failed, or the store has been rolled back since. So an error is never stale,
and a model is never used with the vectors of another generation.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NamedTuple

from ...common.errors import FidstoreError
from ...store import Store, open_store
from ..network.network import Network
from .generations import in_one_generation
from .predictor import Predictor

WATCH_SECONDS = 0.1

_log = logging.getLogger("fidstore.service")


class Served(NamedTuple):
    """A model, and the generation of the store whose vectors it goes with."""

    network: Network
    version: int
    generation: int


class ModelWatcher:
    """Owns the thread, which alone sets `_served`. Threads may share one."""

    def __init__(self, store: Store, predictor: Predictor) -> None:
        self._store = store
        self._predictor = predictor
        self._served: Served | None = None
        self._last_fault = ""

    def current(self) -> Served:
        """Return the model to predict with, or raise as `Predictor.newest` does."""
        served = self._served
        if served is None or served.generation != self._store.generation:
            return self._newest()
        return served

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Load the model and warm it up, and then watch for new ones until the block ends."""
        self._look()
        if self._served is not None:
            self._warm_up(self._served.network)
        elif self._store.spec.label is not None:  # a model is likely to come, and importing torch takes seconds
            import_module("torch")
        stop = threading.Event()

        def keep_looking() -> None:
            while not stop.wait(WATCH_SECONDS):
                self._look()
            self._served = None

        thread = threading.Thread(target=keep_looking, name="fidstore-model", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _newest(self) -> Served:
        return in_one_generation(self._store, lambda: Served(*self._predictor.newest(), self._store.generation))

    def _look(self) -> None:
        try:
            self._served = self._newest()
        except FidstoreError:  # each prediction now meets it, and reports it
            self._served = None
        except Exception as error:
            self._served = None
            if repr(error) != self._last_fault:
                self._last_fault = repr(error)
                _log.exception("The model could not be loaded")

    def _warm_up(self, network: Network) -> None:
        """Load the kernels of a prediction. It reads a scratch store, so that it renews no row and is not traffic."""
        with suppress(FidstoreError), open_store("memory://", self._store.spec) as scratch:
            for rows in (1, 2):  # Numba compiles once for each memory layout, and a single row has every layout
                network.predict(scratch, network.featurizer([{}] * rows))
