"""The dense models. A new one is a file here and a line in `MODELS`, which names them so as not to import torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Model

MODELS = {
    "lr": "lr:LogisticRegression",
    "fm": "fm:FactorizationMachine",
    "deepfm": "deepfm:DeepFm",
    "dcn": "dcn:DeepCross",
}
DEFAULT_MODEL = "dcn"


def model_class(name: str) -> type["Model"]:
    return resolve_name(f"{__name__}.{MODELS[name]}")
