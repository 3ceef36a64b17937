"""Click models in torch that learn online from a store's vectors."""

from .embeddings import RemoteEmbeddings, StepForgotten, Vectors
from .metrics import Metrics, Scores
from .numeric import AutoDis
from .predictor import Prediction, Predictor
from .publisher import PublishingTrainer
from .trainer import Trainer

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
