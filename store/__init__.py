"""A learning vector for every FID."""

from ..featurizer.errors import SpecMismatch, StoreError, StoreFull, StoreUnavailable
from .base import Applied, Stats, Store
from .opening import open_store

__all__ = ["Applied", "SpecMismatch", "Stats", "Store", "StoreError", "StoreFull", "StoreUnavailable", "open_store"]
