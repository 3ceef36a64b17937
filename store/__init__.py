"""A learning vector for every FID."""

from ..featurizer.errors import SpecMismatch, StoreError, StoreFull, StoreUnavailable, VersionConflict
from .base import Store
from .opening import open_store
from .results import Applied, Blob, Explanation, Mark, Stats
from .transfer import export_store, import_store

__all__ = [
    "Applied",
    "Blob",
    "Explanation",
    "Mark",
    "SpecMismatch",
    "Stats",
    "Store",
    "StoreError",
    "StoreFull",
    "StoreUnavailable",
    "VersionConflict",
    "export_store",
    "import_store",
    "open_store",
]
