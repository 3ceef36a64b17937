"""Click models that learn online from a store's vectors. torch is slow to import, so only what uses it does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .metrics import Metrics, Scores
from .serving.predictor import Prediction, Predictor
from .training.publisher import PublishingTrainer
from .training.trainer import Trainer

if TYPE_CHECKING:
    from .embeddings import RemoteEmbeddings, StepForgotten, Vectors
    from .numeric.autodis import AutoDis

__all__ = [
    "AutoDis",
    "Metrics",
    "Prediction",
    "Predictor",
    "PublishingTrainer",
    "RemoteEmbeddings",
    "Scores",
    "StepForgotten",
    "Trainer",
    "Vectors",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".numeric.autodis" if name == "AutoDis" else ".embeddings", __name__), name)
