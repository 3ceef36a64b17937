"""The sparse optimizers, which step embedding rows. To add one, write a file here and a line in `OPTIMIZERS`."""

from .adagrad import Adagrad
from .adam import Adam
from .base import Optimizer
from .ftrl import Ftrl
from .rowwise_adagrad import RowwiseAdagrad
from .sgd import Sgd

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "sgd": Sgd,
    "adagrad": Adagrad,
    "rowwise_adagrad": RowwiseAdagrad,
    "adam": Adam,
    "ftrl": Ftrl,
}

__all__ = ["OPTIMIZERS", "Optimizer"]
