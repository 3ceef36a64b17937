"""The built-in models. A new one is a file here and a line in `MODELS`.

The table holds names, not classes, so that reading it does not import torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Model

MODELS = {
    "lr": "lr:LogisticRegression",
    "fm": "fm:FactorizationMachine",
    "deepfm": "deepfm:DeepFm",
    "dcn": "dcn:DeepCross",
    "din": "din:DeepInterest",
}
DEFAULT_MODEL = "dcn"


def model_class(name: str) -> type["Model"]:
    return resolve_name(f"{__name__}.{MODELS[name]}")
