"""How a FID maps to stored rows. A new mode is a file here and a line in `MODES`."""

from .base import Mode
from .binary import BinaryCode
from .full import Full
from .qr import QuotientRemainder

MODES: dict[str, type[Mode]] = {"full": Full, "qr": QuotientRemainder, "binary": BinaryCode}

__all__ = ["MODES", "Mode"]
