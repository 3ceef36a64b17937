"""Click models that learn online from a store's vectors.

torch is slow to import, so the names that need it are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .metrics import Metrics, Scores, TaskMetrics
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
    "TaskMetrics",
    "Trainer",
    "Vectors",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".numeric.autodis" if name == "AutoDis" else ".embeddings"
    return getattr(import_module(module, __name__), name)
