"""A learning vector for every FID."""

from ..common.errors import (
    DamagedData,
    DataLost,
    SpecMismatch,
    StoreError,
    StoreFull,
    StoreUnavailable,
    VersionConflict,
)
from .backup.export import export_store
from .backup.restore import import_store
from .base import Store
from .open import drop_store, open_store
from .types import Applied, Blob, Explanation, Mark, Stats

__all__ = [
    "Applied",
    "Blob",
    "DamagedData",
    "DataLost",
    "Explanation",
    "Mark",
    "SpecMismatch",
    "Stats",
    "Store",
    "StoreError",
    "StoreFull",
    "StoreUnavailable",
    "VersionConflict",
    "drop_store",
    "export_store",
    "import_store",
    "open_store",
]
