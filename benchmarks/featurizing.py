"""Featurizing 1,024 examples of Criteo's 26 categorical columns, against scikit-learn's FeatureHasher."""

import timeit
from functools import partial

import numpy as np
from logs import CRITEO, real_logs
from machine import print_table
from sklearn.feature_extraction import FeatureHasher

from fidstore.featurizer import Featurizer
from fidstore.featurizer.files import read_rows

_CALLS_PER_RUN = 10


def main() -> None:
    slots = [feature.name for feature in CRITEO.features if feature.type == "text"]
    featurizer = Featurizer(CRITEO, slots=slots, outcomes="ignored")
    frame = next(read_rows(real_logs()[0].path, featurizer.columns)).head(1024).fill_null("")
    dicts = frame.to_dicts()
    strings = [[f"{name}={value}" for name, value in example.items()] for example in dicts]
    hash_dicts = partial(FeatureHasher().transform, dicts)
    hash_strings = partial(FeatureHasher(input_type="string").transform, strings)  # FeatureHasher's fastest form

    forms = {
        "polars columns": frame,
        "an Arrow table": frame.to_arrow(),
        "a dict of lists": frame.to_dict(as_series=False),
        "a list of dicts": dicts,
    }
    table = []
    for title, examples in forms.items():
        calls = [partial(featurizer, examples), hash_dicts if examples is dicts else hash_strings]
        runs = [[timeit.timeit(call, number=_CALLS_PER_RUN) for call in calls] for _ in range(21)]
        ours, theirs = 1000 * np.median(runs, axis=0) / _CALLS_PER_RUN
        table.append([title, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print_table(["Input", "fidstore, ms", "FeatureHasher, ms", "Speed"], table)
