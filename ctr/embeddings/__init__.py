"""A store as a torch module.

One training step passes through these files:

    module.py      `forward` looks the vectors up, and hands them to autograd
    gradients.py   `backward` leaves their gradients here
    optimizer.py   `step` scales those gradients to a summed loss
    updates.py     they are joined into one update, and sent to the store

`autograd_probes.py` has the two things that they must learn from torch by unusual means.
"""

from .module import RemoteEmbeddings, StepForgotten, Vectors
from .optimizer import StoreOptimizer

__all__ = ["RemoteEmbeddings", "StepForgotten", "StoreOptimizer", "Vectors"]
