"""Featurizing 1,024 rows of Criteo's 26 categories, against scikit-learn's FeatureHasher."""

import timeit
from functools import partial

import numpy as np
from logs import CRITEO, real_logs
from machine import print_table
from sklearn.feature_extraction import FeatureHasher

from fidstore.featurizer import Featurizer
from fidstore.featurizer.files import read_rows


def main() -> None:
    slots = [feature.name for feature in CRITEO.features if feature.type == "text"]
    featurizer = Featurizer(CRITEO, slots=slots, outcomes="ignored")
    frame = next(read_rows(real_logs()[0].path, featurizer.columns)).head(1024).fill_null("")
    rows, hasher = frame.to_dicts(), FeatureHasher(input_type="string")
    ready = [[f"{name}={value}" for name, value in row.items()] for row in rows]  # its fastest form

    forms = {
        "polars columns": frame,
        "an Arrow table": frame.to_arrow(),
        "a dict of lists": frame.to_dict(as_series=False),
        "a list of dicts": rows,
    }
    table = []
    for title, given in forms.items():
        peer = partial(FeatureHasher().transform, rows) if given is rows else partial(hasher.transform, ready)
        turns = [[timeit.timeit(call, number=10) for call in (partial(featurizer, given), peer)] for _ in range(21)]
        ours, theirs = 100 * np.median(turns, axis=0)
        table.append([title, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print_table(["Input", "fidstore, ms", "FeatureHasher, ms", "Speed"], table)
