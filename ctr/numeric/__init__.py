"""Encoders of numbers that run in the model.

A new one is a file here, a line in `ENCODERS`, and its name in `fidstore.featurizer.buckets.MODEL_ENCODERS`.
The table holds names, not classes, so that torch is imported only for an encoder that uses it.
"""

from pkgutil import resolve_name

from ...common.options import Choice
from .base import Encoder

ENCODERS = {
    "raw": "raw:Raw",
    "youtube": "youtube:YouTube",
    "mlp": "mlp:Mlp",
    "field": "field:Field",
    "autodis": "autodis:AutoDisOptions",
}


def choose_encoder(choice: Choice, where: str) -> Encoder:
    return choice.build({choice.kind: resolve_name(f"{__name__}.{ENCODERS[choice.kind]}")}, where)
