"""A learning vector for every FID."""

from ..common.errors import SpecMismatch, StoreError, StoreFull, StoreUnavailable, VersionConflict
from .backup.namespace import export_store, import_store
from .base import Store
from .open import open_store
from .types import Applied, Blob, Explanation, Mark, Stats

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
