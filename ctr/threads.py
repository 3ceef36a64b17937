"""How the commands set torch up for small batches."""

import os

import torch


def use_one_thread() -> None:
    """A batch's operations are too small to share, and idle threads spin on the cores that Redis or a service needs."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
