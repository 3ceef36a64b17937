"""Raw rows to FIDs."""

from ..common.errors import CellError, FidstoreError, InputError, LimitError, SpecError
from .batch import Batch
from .featurizer import Featurizer
from .fids.hashing import fid
from .parsing.text import to_text
from .rebatching import rebatch
from .spec.spec import Spec
from .spec.tasks import Target

__all__ = [
    "Batch",
    "CellError",
    "Featurizer",
    "FidstoreError",
    "InputError",
    "LimitError",
    "Spec",
    "SpecError",
    "Target",
    "fid",
    "rebatch",
    "to_text",
]
