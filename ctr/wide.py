"""The last layer: a logistic regression that learns by Newton's method, as a Kalman filter would."""

import torch
from torch import Tensor, nn

# The precision of the prior on a weight. It grows with their number, so that together they start as unsure as ever.
RIDGE = 10.0
RIDGE_PER_COLUMN = 0.4
TERM_RIDGE = 30.0
MEMORY_ROWS = 256_000  # about how many rows the curvature remembers
_ROWS_PER_STEP = 128
_LONGEST_STEP = 2.0  # the most that one step may move a log-odds of its own rows


class Wide(nn.Module):
    """Weighs fixed features, starting from 0, and the model's terms, starting from 1.

    Counts at several half-lives are nearly collinear, and gradient steps need many passes to sort them out. This needs
    a few batches, keeps predictions calibrated, and turns down a term that only adds noise.
    """

    weights: Tensor
    curvature: Tensor
    start: Tensor
    ridge: Tensor

    def __init__(self, columns: int, terms: int) -> None:
        super().__init__()
        start = torch.tensor([0.0] * (columns + 1) + [1.0] * terms)
        self.register_buffer("start", start, persistent=False)
        ridge = [RIDGE + RIDGE_PER_COLUMN * columns] * columns + [1.0] + [TERM_RIDGE] * terms
        self.register_buffer("ridge", torch.tensor(ridge), persistent=False)
        self.register_buffer("weights", start.clone())
        self.register_buffer("curvature", torch.zeros(len(start), len(start)))
        self._waiting: list[Tensor] = []

    def forward(self, columns: Tensor, terms: Tensor) -> Tensor:
        split = columns.shape[1]
        return columns @ self.weights[:split] + self.weights[split] + terms @ self.weights[split + 1 :]

    @torch.no_grad()
    def learn(self, columns: Tensor, terms: Tensor, probabilities: Tensor, labels: Tensor, weights: Tensor) -> None:
        slopes, bends = weights * (probabilities - labels), weights * probabilities * (1 - probabilities)
        self._waiting.append(torch.column_stack([columns, torch.ones_like(labels), terms, slopes, bends]))
        if sum(map(len, self._waiting)) < _ROWS_PER_STEP:
            return
        rows, self._waiting = torch.cat(self._waiting), []
        inputs, kept = rows[:, :-2], (1 - 1 / MEMORY_ROWS) ** len(rows)
        self.curvature.addmm_(inputs.T * rows[:, -1], inputs, beta=kept)
        gradient = inputs.T @ rows[:, -2] + (1 - kept) * self.ridge * (self.weights - self.start)
        # The small extra on the diagonal outweighs float32's rounding, which could make the matrix indefinite.
        factor, failed = torch.linalg.cholesky_ex(self.curvature + (self.ridge + 1e-4 * self.curvature.diag()).diag())
        if not failed:
            step = torch.cholesky_solve(gradient[:, None], factor)[:, 0]
            self.weights -= step * (_LONGEST_STEP / (inputs @ step).abs().max()).clamp(max=1)
