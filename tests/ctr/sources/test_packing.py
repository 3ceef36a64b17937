import numpy as np
import pytest

from fidstore.ctr.sources.packing import pack, unpack
from fidstore.featurizer import Featurizer

from ...conftest import make_spec

SLOTS = {"user": {"id": 1}, "tags": {"id": 2}, "price": {"id": 3, "type": "number"}}
SEMANTIC = {"user": {"id": 1, "mode": "semantic", "companions": ["tags"], "budget": "100KB"}}
ROWS = [
    {
        "user": f"u{n}",
        "tags": list("abc"[: n % 4]),
        "price": n or None,
        "y": n % 2,
        "w": n / 3,
        "t": n + 0.5,
        "g": n // 2,
    }
    for n in range(9)
]


@pytest.mark.parametrize("slots", [SLOTS, SLOTS | SEMANTIC])
@pytest.mark.parametrize("outcomes", [{}, {"weight": "w", "time": "t", "group": "g"}])
@pytest.mark.parametrize("tasks", [{"y": {}}, {"y": {}, "absent": {}, "w": {"loss": "mse"}}])
def test_packed_examples_in_any_order_make_the_batch_of_their_rows(slots, outcomes, tasks):
    featurizer = Featurizer(make_spec(slots, tasks=tasks, **outcomes))
    order = [7, 0, 4, 4, 3]
    packed = pack(featurizer(ROWS))
    found = unpack([packed[n] for n in order], like=featurizer(ROWS[:1]))
    expected = featurizer([ROWS[n] for n in order])
    for field in ("fids", "lengths", "numbers", "labels", "weights", "times", "groups", "codes"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), strict=True)
