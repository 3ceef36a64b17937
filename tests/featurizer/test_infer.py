import numpy as np
import pytest

from fidstore.featurizer import Featurizer, Spec
from fidstore.featurizer.infer import Roles, infer_spec

RANDOM = np.random.default_rng(0)
ROWS = 3000


def infer(**columns):
    sample = {name: [str(cell) for cell in cells] for name, cells in columns.items()}
    sample |= {"y": ["0"] * ROWS, "other": ["a"] * ROWS}
    return Spec.loads(infer_spec(sample, Roles("y"), "test")), sample


@pytest.mark.parametrize(
    ("column", "cells", "keys"),
    [
        ("userId", RANDOM.integers(10**6, size=ROWS), {"type": None}),
        ("item_id", RANDOM.integers(10**6, size=ROWS).astype(float), {"type": "int"}),
        ("x", [f"{n:07}" for n in range(ROWS)], {"type": None}),
        ("x", RANDOM.choice(["TRUE", "false", ""], ROWS), {"type": "bool"}),
        ("x", RANDOM.choice(["a|b", "b", "c|a"], ROWS), {"split": "|"}),
        ("x", RANDOM.choice(["Austin, TX", "Reno, NV"], ROWS), {"split": None}),
        ("x", RANDOM.lognormal(3, 2, ROWS), {"type": "number", "encoder": None, "dense": True}),
        ('odd "name".x', ["a"] * ROWS, {"type": None}),
    ],
)
def test_column_gets_a_fitting_slot(column, cells, keys):
    slot = infer(**{column: cells})[0].slots[column]
    assert {key: getattr(slot, key) for key in keys} == keys


@pytest.mark.parametrize(
    "cells", [RANDOM.integers(1950, 2020, ROWS), RANDOM.normal(52.5, 0.01, ROWS), RANDOM.integers(10_000, 10_900, ROWS)]
)
def test_no_encoder_erases_a_narrow_column(cells):
    spec, sample = infer(x=cells)
    assert len(set(Featurizer(spec, slots=["x"])(sample).fids)) >= 20


def test_label_and_rising_times_are_not_features():
    spec, _ = infer(at=1_700_000_000 + 7 * np.arange(ROWS))
    assert list(spec.slots) == ["other"]
    assert spec.counts
