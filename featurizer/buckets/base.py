"""What every way of cutting numbers into buckets provides."""

from abc import abstractmethod

import numpy as np

from ...common.arrays import Float64Array, Int64Array, UInt64Array
from ...common.options import Options
from ..fids.hashing import hash_column

# A bucket's token depends only on the kind of encoder, so each is hashed once per process. 0 means "not hashed yet".
_HASHED: dict[type, UInt64Array] = {}
MAX_BUCKETS = 2**20


class Buckets(Options):
    """Maps a number to a bucket, and a bucket to the token that is hashed. Bucket 0 is missing, with the token ""."""

    @abstractmethod
    def buckets(self, numbers: Float64Array) -> Int64Array:
        """Return each number's bucket, which is below `MAX_BUCKETS`. `numbers` is flat, and finite or NaN."""

    @staticmethod
    @abstractmethod
    def token(bucket: int) -> str:
        """Return the text that is hashed for a bucket other than 0."""

    def text(self, number: float) -> str:
        """Return the token that is hashed for one number."""
        return self._text(int(self.buckets(np.array([number], np.float64))[0]))

    def hashes(self, numbers: Float64Array) -> UInt64Array:
        """Return the CityHash64 of each number's token."""
        if type(self) not in _HASHED:
            _HASHED[type(self)] = np.zeros(MAX_BUCKETS, np.uint64)
        known = _HASHED[type(self)]
        buckets = self.buckets(numbers)
        hashes = known[buckets]
        if not hashes.all():
            new = np.unique(buckets[hashes == 0])
            known[new] = hash_column([self._text(bucket) for bucket in new.tolist()])
            hashes = known[buckets]
        return hashes

    def _text(self, bucket: int) -> str:
        return self.token(bucket) if bucket else ""
