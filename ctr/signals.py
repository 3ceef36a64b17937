"""From a batch's counts and numbers to features of a steady scale, by statistics of the stream so far."""

import torch
from torch import Tensor, nn

FIRST_GUESS = 0.2  # of the click rate, before any label
SMOOTHING = 2.0  # a FID's own rate counts as much as the base rate once it has about this many clicks
CENTRING_ROWS = 5_000


class BaseRate(nn.Module):
    totals: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("totals", torch.zeros(3, dtype=torch.float64))  # rows, weight, clicks

    @property
    def rows(self) -> int:
        return int(self.totals[0])

    @property
    def mean_weight(self) -> float:
        rows, weight, _ = self.totals.tolist()
        return weight / rows if weight else 1.0

    @property
    def rate(self) -> float:
        _, weight, clicks = self.totals.tolist()
        return (clicks + 2 * FIRST_GUESS * self.mean_weight) / (weight + 2 * self.mean_weight)

    def observe(self, labels: Tensor, weights: Tensor) -> None:
        self.totals += torch.stack([torch.ones_like(labels).sum(), weights.sum(), labels @ weights])


class CountFeatures(nn.Module):
    """For each field and half-life: the log of its shows, and its smoothed log-odds of a click over the base rate's."""

    centre: Tensor

    def __init__(self, fields: int, half_lives: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(2 * fields * half_lives))

    def forward(self, counts: Tensor, base: BaseRate) -> Tensor:
        """`counts` is (rows, fields, 2, half-lives)."""
        (shows, clicks), rate = (counts / base.mean_weight).unbind(2), base.rate
        more_clicks = 1 + clicks * ((1 - rate) / SMOOTHING)
        more_skips = 1 + (shows - clicks).clamp(min=0) * (rate / SMOOTHING)
        return torch.cat([(1 + shows).log() / 4, (more_clicks / more_skips).log()], 1).flatten(1) - self.centre

    def observe(self, features: Tensor, rows_so_far: int) -> None:
        """Counts grow, so the centre follows them."""
        self.centre += features.mean(0) * min(1, len(features) / min(rows_so_far, CENTRING_ROWS))
