"""Raw rows to FIDs."""

from ..common.errors import CellError, FidstoreError, InputError, LimitError, SpecError
from .batch import Batch
from .featurizer import Featurizer
from .fids.hashing import fid
from .parsing.text import to_text
from .rebatching import rebatch
from .spec.spec import Spec

__all__ = [
    "Batch",
    "CellError",
    "Featurizer",
    "FidstoreError",
    "InputError",
    "LimitError",
    "Spec",
    "SpecError",
    "fid",
    "rebatch",
    "to_text",
]
