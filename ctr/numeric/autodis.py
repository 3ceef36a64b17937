"""AutoDis (Guo et al., KDD 2021): learned soft buckets over meta-embeddings."""

from typing import Annotated, Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ...common.arrays import Float64Array
from .base import Encoder
from .scaler import Scaler

_CDF_POINTS = 9
_TEMPERATURE_HIDDEN = 16
_STATISTICS_EXAMPLES = 100_000  # about how many examples the temperature's statistics remember


class AutoDisOptions(Encoder):
    """`biases = false` is the paper's form, in which the winning bucket is the same for every x > 0."""

    buckets: Annotated[int, Field(ge=2, le=1024)] = 20
    aggregation: Literal["weighted", "max", "top_k"] = "weighted"
    top_k: Annotated[int, Field(ge=1)] = 2
    skip: Annotated[float, Field(ge=0, le=1000)] = 1.0
    temperature: Annotated[float, Field(gt=0, le=1000)] = 0.5
    temperature_range: Annotated[float, Field(ge=0, lt=1)] = 0.5  # the paper's epsilon, as a share of `temperature`
    biases: bool = True

    @model_validator(mode="after")
    def _check_top_k(self) -> "AutoDisOptions":
        if self.top_k > self.buckets:
            raise ValueError("top_k cannot be more than buckets.")
        return self

    def module(self, slots: int, dim: int) -> nn.Module:
        return AutoDis(slots, dim, normalise=False, **self.model_dump())


class AutoDis(nn.Module):
    """Maps (examples, fields) numbers to (examples, fields, dim) vectors. NaN has a vector of its own.

        h = LeakyReLU(w x + b)
        s = W h + skip h
        p = softmax(s / tau_x), where a small network sets tau_x from x and the field's mean and CDF
        e = sum_i p_i M_i; or the top row of M; or the sum of the top K rows

    In training mode each call also feeds the streaming statistics. `options` are those of `AutoDisOptions`.

    >>> AutoDis(3, 8, aggregation="top_k")(torch.tensor([[0.0, -1e30, float("nan")]])).shape
    torch.Size([1, 3, 8])
    """

    moments: Tensor | None
    statistics: Tensor
    rows: Tensor
    points: Tensor

    def __init__(self, fields: int, dim: int, *, normalise: bool = True, **options: object) -> None:
        super().__init__()
        self.options = AutoDisOptions.from_dict(options, "AutoDis")
        buckets = self.options.buckets
        # The scaler's float64 moments are kept as the bits of integers, so that `.half()` or `.float()` leaves them be.
        self.register_buffer("moments", torch.zeros(3, fields, dtype=torch.int64) if normalise else None)
        # For each field: its mean and its CDF at `points`, and how many examples those rest on.
        self.register_buffer("statistics", torch.zeros(fields, 1 + _CDF_POINTS))
        self.register_buffer("rows", torch.zeros(fields, 1))
        self.register_buffer("points", torch.linspace(-2, 2, _CDF_POINTS), persistent=False)

        # Bucket i starts as the line 2 c_i x - c_i^2, which is the highest of all where x is nearest to c_i.
        centres = torch.linspace(-2.5, 2.5, buckets).expand(fields, 1, buckets)
        self.slopes = nn.Parameter(2 * centres.clone())
        self.biases = nn.Parameter(-centres.square()) if self.options.biases else None
        self.mixing = nn.Parameter(0.01 * torch.randn(fields, buckets, buckets))
        self.meta_embeddings = nn.Parameter(0.01 * torch.randn(fields, buckets, dim))
        self.missing = nn.Parameter(0.01 * torch.randn(fields, 1, dim))
        self.temperature_in = nn.Parameter(0.3 * torch.randn(fields, 2 + _CDF_POINTS, _TEMPERATURE_HIDDEN))
        self.temperature_out = nn.Parameter(0.1 * torch.randn(fields, _TEMPERATURE_HIDDEN, 1))

    def forward(self, numbers: Tensor) -> Tensor:
        if self.training:
            self._observe(numbers.detach())
        shares = self.soft_buckets(numbers).transpose(0, 1)
        if self.options.aggregation != "weighted":
            top = shares.topk(1 if self.options.aggregation == "max" else self.options.top_k).indices
            # Picking buckets has no gradient, so use the straight-through estimator.
            shares = torch.zeros_like(shares).scatter(2, top, 1.0) + (shares - shares.detach())
        is_missing = numbers.T.isnan()[:, :, None]
        return torch.where(is_missing, self.missing, shares @ self.meta_embeddings).transpose(0, 1)

    def soft_buckets(self, numbers: Tensor) -> Tensor:
        """Return p: (examples, fields, buckets)."""
        x = self._standardised(numbers).nan_to_num().T[:, :, None]
        hidden = leaky_relu(x * self.slopes if self.biases is None else x * self.slopes + self.biases, 0.3)
        logits = hidden @ self.mixing + self.options.skip * hidden
        field_hidden = self.statistics.clone()[:, None] @ self.temperature_in[:, 1:]
        adjustment = torch.sigmoid(leaky_relu(field_hidden + x * self.temperature_in[:, :1]) @ self.temperature_out)
        temperature = self.options.temperature * (1 + self.options.temperature_range * (2 * adjustment - 1))
        return torch.softmax(logits / temperature, 2).transpose(0, 1)

    def _standardised(self, numbers: Tensor) -> Tensor:
        if self.moments is not None:
            scaler = Scaler(self.moments.cpu().numpy().view(float))
            numbers = torch.from_numpy(scaler(_array(numbers)))
        return numbers.to(self.slopes)

    @torch.no_grad()
    def _observe(self, numbers: Tensor) -> None:
        if self.moments is not None:
            moments = self.moments.cpu()
            Scaler(moments.numpy().view(float)).observe(_array(numbers))
            self.moments.copy_(moments)
        values = self._standardised(numbers)
        known = (~values.isnan()).sum(0)[:, None]
        sums = torch.cat([values.nansum(0)[:, None], (values[:, :, None] <= self.points).sum(0)], 1)
        self.rows.clamp_(max=_STATISTICS_EXAMPLES).add_(known)
        self.statistics += (sums - known * self.statistics) / self.rows.clamp(min=1)


def _array(numbers: Tensor) -> Float64Array:
    return numbers.detach().to("cpu", torch.float64).numpy()
