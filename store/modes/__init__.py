"""Modes: the ways to map a FID to embedding rows. To add one, write a file here and a line in `MODES`."""

from .base import Mode
from .binary import BinaryCode
from .dhe import DeepHash
from .full import Full
from .hash import Hash
from .qr import QuotientRemainder
from .semantic import Semantic
from .tiered import Tiered

MODES: dict[str, type[Mode]] = {
    "full": Full,
    "hash": Hash,
    "qr": QuotientRemainder,
    "binary": BinaryCode,
    "dhe": DeepHash,
    "tiered": Tiered,
    "semantic": Semantic,
}

__all__ = ["MODES", "Mode"]
