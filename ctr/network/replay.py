"""Recent examples, kept so that the dense weights can learn from each more than once."""

import numpy as np
import torch
from torch import Tensor

MOST_ROWS = 65_536
MOST_BYTES = 64_000_000


class Replay:
    """A ring of inputs as they were when predicted, before their labels reached any vector or count.

    So going over them again cannot teach the model to read a label back from its own row.
    """

    def __init__(self, example: list[Tensor], seed: int) -> None:
        self._shapes = [part.shape[1:] for part in example]
        self._widths = [shape.numel() for shape in self._shapes]
        rows = max(1, min(MOST_ROWS, MOST_BYTES // (2 * sum(self._widths))))
        self._ring = torch.zeros(rows, sum(self._widths), dtype=torch.bfloat16, device=example[0].device)
        self._added, self._random = 0, torch.Generator().manual_seed(seed)

    def add(self, parts: list[Tensor]) -> None:
        count = len(parts[0])
        rows = torch.cat(
            [part.detach().reshape(count, width) for part, width in zip(parts, self._widths, strict=True)], 1
        )
        rows = rows[-len(self._ring) :].to(self._ring.dtype)
        self._ring[(self._added + torch.arange(len(rows))) % len(self._ring)] = rows
        self._added += len(rows)

    def sample(self, count: int) -> list[Tensor]:
        picks = torch.randint(min(self._added, len(self._ring)), (count,), generator=self._random)
        parts = self._ring.index_select(0, picks.to(self._ring.device)).float().split(self._widths, 1)
        return [part.reshape(count, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def state(self) -> dict[str, np.ndarray]:
        ring = self._ring[: self._added].cpu().view(torch.int16).numpy().copy()
        return {"ring": ring, "added": np.array([self._added]), "random": self._random.get_state().numpy()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._ring[: len(state["ring"])] = torch.tensor(state["ring"]).view(torch.bfloat16)
        self._added = int(state["added"][0])
        self._random.set_state(torch.tensor(state["random"]))
