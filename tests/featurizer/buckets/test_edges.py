import math

import numpy as np
import polars as pl
import pytest

from fidstore.featurizer import Featurizer, SpecError
from fidstore.featurizer.inference.fitting import fit_edges, rows_seen_by_trees, with_encoders
from fidstore.store import open_store

from ...conftest import make_spec


def fitted(encoder, values, labels=None):
    pl.DataFrame({"x": values, "y": np.zeros(len(values)) if labels is None else labels}).write_csv("rows.csv")
    spec = make_spec({"x": {"id": 1, "type": "number", "encoder": encoder}}, label="y")
    return spec, with_encoders(spec, fit_edges(spec, "rows.csv"))


def test_quantile_buckets_are_equally_full():
    values = np.random.default_rng(0).lognormal(0, 3, 8000)
    _, spec = fitted({"kind": "quantile", "bins": 8}, values)
    assert np.unique(Featurizer(spec)({"x": values}).fids, return_counts=True)[1].tolist() == [1000] * 8


def test_tree_finds_the_step_in_the_labels_even_past_float32():
    values = 1e12 + np.random.default_rng(0).integers(100, size=5000)
    _, spec = fitted({"kind": "tree", "bins": 2}, values, values >= 1e12 + 37)
    assert spec.features[0].encoder.edges == (1e12 + 37,)


def test_only_the_file_that_fitted_a_tree_has_rows_held_out():
    values, labels = np.random.default_rng(0).random((2, 5000))
    _, spec = fitted("tree", values, labels > 0.5)
    assert rows_seen_by_trees(spec, "rows.csv") == 1000
    fitted("tree", values, labels < 0.5)
    assert rows_seen_by_trees(spec, "rows.csv") == 0


@pytest.mark.parametrize("encoder", ["uniform", "quantile", "tree"])
def test_values_beyond_the_fitted_range_are_clamped(encoder):
    values = np.tile(np.arange(-50.0, 50), 20)
    _, spec = fitted(encoder, values, values > 0)
    fids = Featurizer(spec)({"x": [-math.inf, -1e300, -50, 49, 1e300, None]}).fids
    assert fids[0] == fids[1] == fids[2] != fids[3] == fids[4]
    assert fids[5] not in fids[:5]


@pytest.mark.parametrize("encoder", ["uniform", "quantile", "tree"])
@pytest.mark.parametrize("values", [[None] * 200, [1.0] * 200, [-1.7e308, 1.7e308] * 100])
def test_degenerate_column_can_be_fitted(encoder, values):
    _, spec = fitted(encoder, pl.Series(values, dtype=pl.Float64), np.arange(200) % 2)
    assert len(set(Featurizer(spec)({"x": values}).fids)) == len(set(values))


def test_open_edges_are_refused_until_a_store_has_frozen_them():
    unfitted, spec = fitted("quantile", np.arange(100.0))
    with pytest.raises(SpecError, match="fidstore fit"):
        open_store("data", unfitted)
    open_store("data", spec).close()
    with open_store("data", unfitted) as store:
        assert store.spec.features[0].encoder == spec.features[0].encoder
