"""Encoders of numbers that run in the model. `ENCODERS` names them, so that only those that use torch import it.

A new one is a file here, a line in `ENCODERS`, and its name in `fidstore.featurizer.buckets.MODEL_ENCODERS`.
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
