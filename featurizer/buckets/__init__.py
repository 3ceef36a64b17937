"""Ways to cut a number into buckets. A new one is a file here and a line in `ENCODERS`."""

from .base import Buckets
from .log import Log

ENCODERS: dict[str, type[Buckets]] = {"log": Log}

__all__ = ["ENCODERS", "Buckets", "Log"]
