"""Featurizing 1,024 rows of Criteo's 26 categories, against scikit-learn's FeatureHasher."""

import timeit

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

    def milliseconds(call: object) -> float:
        return 1000 * min(timeit.repeat(call, number=20, repeat=10)) / 20

    theirs = milliseconds(lambda: hasher.transform(ready)), milliseconds(lambda: FeatureHasher().transform(rows))
    table = []
    for (title, given), peer in zip({"polars columns": frame, "a list of dicts": rows}.items(), theirs, strict=True):
        ours = milliseconds(lambda given=given: featurizer(given))
        table.append([title, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x"])
    print_table(["Input", "fidstore, ms", "FeatureHasher, ms", "Speed"], table)
