"""Encoders of numbers that run in the model.

A new one is a file here, a line in `ENCODERS`, and its name in `fidstore.featurizer.buckets.MODEL_ENCODERS`.
"""

from .autodis import AutoDis, AutoDisOptions
from .base import Encoder
from .field import Field
from .mlp import Mlp
from .raw import Raw
from .youtube import YouTube

ENCODERS: dict[str, type[Encoder]] = {
    "raw": Raw,
    "youtube": YouTube,
    "mlp": Mlp,
    "field": Field,
    "autodis": AutoDisOptions,
}

__all__ = ["ENCODERS", "AutoDis", "Encoder"]
