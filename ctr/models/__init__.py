"""The dense models. A new one is a file here and a line in `MODELS`."""

from .base import Model, Shape
from .dcn import DeepCross
from .deepfm import DeepFm
from .fm import FactorizationMachine
from .lr import LogisticRegression

MODELS: dict[str, type[Model]] = {
    "lr": LogisticRegression,
    "fm": FactorizationMachine,
    "deepfm": DeepFm,
    "dcn": DeepCross,
}
DEFAULT_MODEL = "dcn"

__all__ = ["DEFAULT_MODEL", "MODELS", "Model", "Shape"]
