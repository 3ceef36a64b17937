"""A replay buffer: recent examples, kept so that the dense weights can learn from each more than once.

It keeps an example's inputs as they were when it was predicted, before its label reached any vector or count. Going
over it again therefore cannot teach the model to read a label back from the example's own embedding rows.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .state import State, saved_array

MAX_EXAMPLES = 65_536
MAX_BYTES = 64_000_000


class Replay:
    """Owns a ring of examples in bfloat16, and the random generator that samples it.

    An example is several tensors, whose shapes are `shapes`. They lie end to end in one line of the ring.
    """

    def __init__(self, shapes: list[tuple[int, ...]], device: torch.device, seed: int) -> None:
        self._shapes = shapes
        self._widths = [math.prod(shape) for shape in shapes]
        width = sum(self._widths)
        capacity = max(1, min(MAX_EXAMPLES, MAX_BYTES // (torch.bfloat16.itemsize * width)))
        self._ring = torch.empty(capacity, width, dtype=torch.bfloat16, device=device)
        self._added = 0
        self._random = torch.Generator().manual_seed(seed)

    def add(self, batch: list[Tensor]) -> None:
        count = len(batch[0])
        flat = [part.detach().reshape(count, width) for part, width in zip(batch, self._widths, strict=True)]
        positions = self._next_positions(count)
        self._ring[positions] = torch.cat(flat, 1)[-len(positions) :].to(self._ring.dtype)
        self._added += len(positions)

    def _next_positions(self, count: int) -> Tensor:
        capacity = len(self._ring)
        return (self._added + torch.arange(min(count, capacity))) % capacity

    def sample(self, count: int) -> list[Tensor]:
        positions = torch.randint(min(self._added, len(self._ring)), (count,), generator=self._random)
        parts = self._ring.index_select(0, positions.to(self._ring.device)).float().split(self._widths, 1)
        return [part.reshape(count, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def checkpoint(self, count: int) -> Callable[[], None]:
        """Return a function that takes back the next `add` of `count` examples, and any sampling."""
        positions = self._next_positions(count)
        overwritten = self._ring[positions]
        added = self._added
        random_state = self._random.get_state()

        def undo() -> None:
            self._ring[positions] = overwritten
            self._added = added
            self._random.set_state(random_state)

        return undo

    def state(self) -> State:
        return {
            "ring": self._ring[: self._added].view(torch.int16).cpu().numpy().copy(),  # NumPy has no bfloat16
            "added": np.array([self._added]),
            "random": self._random.get_state().numpy(),
        }

    def restore(self, state: State) -> None:
        added = int(saved_array(state, "added", ()))
        filled = self._ring[:added]
        filled.copy_(torch.from_numpy(saved_array(state, "ring", filled.shape)).view(torch.bfloat16))
        self._added = added
        self._random.set_state(torch.from_numpy(saved_array(state, "random", self._random.get_state().shape)))
