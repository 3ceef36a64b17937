"""The last layer: a logistic regression that learns by Newton's method, as a Kalman filter would."""

import numpy as np

from ...common.arrays import Float32Array, joined
from ...common.jit import kernel

# The precision of the prior on a weight. It grows with their number, so that together they start as unsure as ever.
RIDGE = 10.0
RIDGE_PER_COLUMN = 0.4
TERM_RIDGE = 30.0
MEMORY_ROWS = 256_000  # about how many rows the curvature remembers
_ROWS_PER_STEP = 128
_LONGEST_STEP = 2.0  # the most that one step may move a log-odds of its own rows
# The curvature is inverted again once it has grown by a share, and once it rests on many rows it takes a sample.
_STALE_SHARE = 0.1
_AMPLE_ROWS = 32_000


class Wide:
    """Weighs fixed features, starting from 0, and the model's terms, starting from 1.

    Counts at several half-lives are nearly collinear, and gradient steps need many passes to sort them out. This needs
    a few batches, keeps predictions calibrated, and turns down a term that only adds noise.
    """

    def __init__(self, columns: int, terms: int) -> None:
        self._start = np.array([0] * (columns + 1) + [1] * terms, np.float32)
        self._ridge = np.array([RIDGE + RIDGE_PER_COLUMN * columns] * columns + [1] + [TERM_RIDGE] * terms, np.float32)
        self.weights, self.curvature = self._start.copy(), np.zeros((len(self._start),) * 2, np.float32)
        self._inverse = np.zeros_like(self.curvature)
        self._waiting: list[tuple[Float32Array, ...]] = []
        self._bent: list[Float32Array] = []  # rows that the curvature does not have yet
        self._bent_rows, self._bend, self._new_bend = 0, np.zeros_like(self._start), np.zeros_like(self._start)

    @property
    def parts(self) -> tuple[Float32Array, float, Float32Array]:
        """The weights of the columns, the bias, and the weights of the terms."""
        split = np.count_nonzero(self._start == 0) - 1
        return self.weights[:split], float(self.weights[split]), self.weights[split + 1 :]

    def __call__(self, columns: Float32Array, terms: Float32Array, offset: float) -> Float32Array:
        return _log_odds(self.weights, columns, terms, offset)

    def learn(
        self, columns: Float32Array, terms: Float32Array, slopes: Float32Array, bends: Float32Array, seen: int
    ) -> None:
        """Take the first and second derivatives of each row's loss by its log-odds, and the rows `seen` so far."""
        self._waiting.append((columns, terms, slopes, bends))
        if (rows := sum(len(each[0]) for each in self._waiting)) < _ROWS_PER_STEP:
            return
        (columns, terms, slopes, bends), self._waiting = map(joined, zip(*self._waiting, strict=True)), []
        stride = 1 + min(seen, MEMORY_ROWS) // _AMPLE_ROWS
        gradient, bent, stale = _derivatives(columns, terms, slopes, bends, stride, self._bend, self._new_bend)
        self._bent.append(bent)
        self._bent_rows += rows
        if stale or self._bent_rows > _STALE_SHARE * MEMORY_ROWS:
            self._invert()
        _step(self.weights, self._start, self._ridge, self._inverse, gradient, columns, terms)

    def resume_state(self) -> dict[str, np.ndarray]:
        state = {"inverse": self._inverse, "bend": self._bend, "new_bend": self._new_bend}
        state["bent"] = np.concatenate([self._inverse[:0], *self._bent])
        state["bent_rows"] = np.array([self._bent_rows])
        for place, parts in enumerate(zip(*self._waiting, strict=True)):
            state[f"waiting.{place}"] = np.concatenate(parts)
        return {name: array.copy() for name, array in state.items()}

    def restore_resume_state(self, state: dict[str, np.ndarray]) -> None:
        state = {name: array.copy() for name, array in state.items()}
        self._inverse, self._bend, self._new_bend = state["inverse"], state["bend"], state["new_bend"]
        self._bent, self._bent_rows = [state["bent"]], int(state["bent_rows"][0])
        self._waiting = [tuple(state[f"waiting.{place}"] for place in range(4))] if "waiting.0" in state else []

    def _invert(self) -> None:
        bent, self._bent = np.concatenate(self._bent), []
        self.curvature *= (1 - 1 / MEMORY_ROWS) ** self._bent_rows
        self.curvature += bent.T @ bent
        # The small extra on the diagonal outweighs float32's rounding, which could make the matrix indefinite.
        self._bend[:] = self._ridge + (1 + 1e-4) * self.curvature.diagonal()
        matrix = self.curvature.copy()
        np.fill_diagonal(matrix, self._bend)
        self._inverse, self._bent_rows, self._new_bend = np.linalg.inv(matrix), 0, np.zeros_like(self._start)


@kernel
def _log_odds(weights: Float32Array, columns: Float32Array, terms: Float32Array, offset: float) -> Float32Array:
    log_odds, split = np.empty(len(terms), np.float32), columns.shape[1]
    for row in range(len(terms)):
        total = weights[split]
        for j in range(split):
            total += columns[row, j] * weights[j]
        for j in range(terms.shape[1]):
            total += terms[row, j] * weights[split + 1 + j]
        log_odds[row] = total + offset
    return log_odds


@kernel
def _derivatives(
    columns: Float32Array,
    terms: Float32Array,
    slopes: Float32Array,
    bends: Float32Array,
    stride: int,
    bend: Float32Array,
    new_bend: Float32Array,
) -> tuple[Float32Array, Float32Array, bool]:
    """Return the gradient; rows whose square is the curvature; and whether its diagonal has outgrown the old one."""
    gradient, inputs, split = np.zeros_like(bend), np.ones_like(bend), columns.shape[1]
    bent = np.empty((-(-len(terms) // stride), len(bend)), np.float32)
    for row in range(len(terms)):
        for j in range(split):
            inputs[j] = columns[row, j]
        for j in range(terms.shape[1]):
            inputs[split + 1 + j] = terms[row, j]
        for j in range(len(bend)):
            gradient[j] += slopes[row] * inputs[j]
        if row % stride == 0:
            root = np.float32(np.sqrt(bends[row] * len(terms) / len(bent)))
            for j in range(len(bend)):
                bent[row // stride, j] = root * inputs[j]
                new_bend[j] += (root * inputs[j]) ** 2
    stale = False
    for j in range(len(bend)):
        stale |= new_bend[j] >= (_STALE_SHARE if j == split else 3 * _STALE_SHARE) * bend[j]
    return gradient, bent, stale


@kernel
def _step(
    weights: Float32Array,
    start: Float32Array,
    ridge: Float32Array,
    inverse: Float32Array,
    gradient: Float32Array,
    columns: Float32Array,
    terms: Float32Array,
) -> None:
    step, forgotten, longest = np.empty_like(weights), 1 - (1 - 1 / MEMORY_ROWS) ** len(terms), _LONGEST_STEP
    for j in range(len(weights)):
        gradient[j] += forgotten * ridge[j] * (weights[j] - start[j])
    for i in range(len(weights)):
        total = np.float32(0)
        for j in range(len(weights)):
            total += inverse[i, j] * gradient[j]
        step[i] = total
    for change in _log_odds(step, columns, terms, 0.0):
        longest = max(longest, abs(change))
    for j in range(len(weights)):
        weights[j] -= step[j] * (_LONGEST_STEP / longest)
