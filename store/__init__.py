"""A learning vector for every FID."""

from ..featurizer.errors import SpecMismatch, StoreError, StoreFull, StoreUnavailable, VersionConflict
from .base import Store
from .opening import open_store
from .results import Applied, Blob, Mark, Stats

__all__ = [
    "Applied",
    "Blob",
    "Mark",
    "SpecMismatch",
    "Stats",
    "Store",
    "StoreError",
    "StoreFull",
    "StoreUnavailable",
    "VersionConflict",
    "open_store",
]
