"""Raw rows to FIDs."""

from .batch import Batch, rebatch
from .errors import CellError, FidstoreError, InputError, LimitError, SpecError
from .featurizer import Featurizer
from .hashing import fid
from .spec import Spec
from .text import to_text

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
