"""A sample of what a worker has predicted lately, to compare with what the trainer learns."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from ..common.errors import FidstoreError
from ..common.periodic import periodically
from ..ctr.training.slot_shares import SlotSampler
from ..ctr.training.status import SlotShares
from ..featurizer import Batch
from ..store import Store
from ..store.shard.activity import not_traffic

_KEPT_REQUESTS = 64
_KEPT_FIDS = 16_384  # of one request
_SAMPLE_EXAMPLES = 128
_SAMPLE_SECONDS = 1.1  # a little more than the sampler's own pause
_MEAN_EXAMPLES = 20_000


class Traffic:
    """Owns the last few requests' batches, and the thread that samples them. Threads may share one.

    A sample needs a lookup, so it is not taken in a request's own time.
    """

    def __init__(self, store: Store) -> None:
        self._sampler = SlotSampler(store)
        self._recent = deque[Batch](maxlen=_KEPT_REQUESTS)
        self._lock = threading.Lock()  # guards `_recent` and the two sums
        self._examples = 0.0
        self._clicks = 0.0

    @property
    def shares(self) -> dict[str, SlotShares]:
        return self._sampler.shares

    @property
    def mean_prediction(self) -> float | None:
        with self._lock:
            return self._clicks / self._examples if self._examples else None

    def add(self, batch: Batch, examples: int, expected_clicks: float) -> None:
        """Note a request. `examples` of it were shown, and `expected_clicks` is the sum of their probabilities."""
        fids = int(batch.lengths.sum())  # with a context's for each example, as in a slice
        if fids > _KEPT_FIDS:
            batch = batch[: min(len(batch) * _KEPT_FIDS // fids // 2, _SAMPLE_EXAMPLES)]
        kept = (1 - 1 / _MEAN_EXAMPLES) ** examples
        with self._lock:
            self._examples = kept * self._examples + examples
            self._clicks = kept * self._clicks + expected_clicks
            if len(batch) and len(batch.fids) <= _KEPT_FIDS:
                self._recent.append(batch)

    @contextmanager
    def sampling(self) -> Iterator[None]:
        with closing(self._sampler), periodically(_SAMPLE_SECONDS, self._sample, name="fidstore-traffic"):
            yield

    def _sample(self) -> None:
        with self._lock:
            batches = list(self._recent)
            self._recent.clear()
        # Batches can be joined only if they have the same slots and fields.
        alike = [batch for batch in batches if batch.features == batches[-1].features]
        if alike:
            examples_each = _SAMPLE_EXAMPLES // len(alike)
            pieces = [replace(batch[:examples_each], weights=None, times=None) for batch in alike]
            with not_traffic(), suppress(FidstoreError):  # the requests themselves report it
                self._sampler.sample_if_due(Batch.concatenate(pieces))
