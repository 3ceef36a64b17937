"""Normalising numbers by statistics of the stream so far."""

import torch
from torch import Tensor, nn

REACH = 4.0


class Scaler(nn.Module):
    """Maps (rows, fields) raw numbers to the standard score of their signed logarithm, within +-4. NaN stays NaN.

    The statistics change only in `observe`, so a row's result never depends on the rest of its batch.
    """

    count: Tensor
    mean: Tensor
    squares: Tensor

    def __init__(self, fields: int) -> None:
        super().__init__()
        for name in ("count", "mean", "squares"):
            self.register_buffer(name, torch.zeros(fields, dtype=torch.float64))

    def forward(self, numbers: Tensor) -> Tensor:
        spread = (self.squares / self.count.clamp(min=1)).sqrt()
        scores = (_signed_log(numbers) - self.mean) / torch.where(spread > 1e-12 * self.mean.abs(), spread, 1.0)
        return scores.clamp(-REACH, REACH).float()

    @torch.no_grad()
    def observe(self, numbers: Tensor) -> None:
        logs = _signed_log(numbers)
        self.count += (~logs.isnan()).sum(0)
        before = logs - self.mean
        self.mean += before.nansum(0) / self.count.clamp(min=1)
        self.squares += (before * (logs - self.mean)).nansum(0).clamp(min=0)


def _signed_log(numbers: Tensor) -> Tensor:
    return numbers.double().abs().log1p().clamp(max=710).copysign(numbers)
