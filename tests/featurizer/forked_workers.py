"""Uses polars, forks, and featurizes every form of rows in the child. Exits with 0 if each gives the parent's FIDs.

With the argument "late", the child is the first to import fidstore.
"""

import datetime
import multiprocessing
import sys

import polars as pl

ROWS = 4000
SLOTS = {
    "user": {"id": 1},
    "item": {"id": 2, "missing": ["NA"]},
    "tags": {"id": 3, "split": "|", "max_length": 2},
    "seen": {"id": 4, "type": "int", "pooling": "none"},
    "price": {"id": 5, "type": "number"},
    "paid": {"id": 6, "type": "bool"},
    "kind": {"id": 7},
    "both": {"id": 8, "cross": ["user", "tags"]},
}
DAY = datetime.datetime(2024, 2, 1)
DICTS = [
    {"user": f"u{n}", "item": "NA", "tags": f"a|b|{n}", "seen": [n, 1], "price": n / 7, "paid": "yes", "kind": "k"}
    | {"click": n % 2, "at": DAY, "page": n // 3}
    for n in range(ROWS)
]
FRAME = pl.DataFrame(DICTS).with_columns(pl.col("kind").cast(pl.Categorical))
FRAME.write_parquet("rows.parquet")
FRAME.write_ndjson("rows.jsonl")
FRAME.with_columns(pl.col("seen").list.first()).write_csv("rows.csv")
FORMS = {
    "dicts": DICTS,
    "columns": FRAME.to_dict(as_series=False) | {"price": FRAME["price"].to_numpy()},
    "polars": FRAME,
    "polars in pieces": pl.concat([FRAME[:9], FRAME[9:]], rechunk=False),
    "arrow": FRAME.to_arrow(),
    "pandas": FRAME.to_pandas(),
}


def featurize_everything():
    from fidstore.featurizer import Featurizer, Spec
    from fidstore.featurizer.files import read_batches

    featurizer = Featurizer(Spec.from_dict({"slots": SLOTS, "label": "click", "time": "at", "group": "page"}))
    batches = [featurizer(rows) for rows in FORMS.values()]
    batches += [next(read_batches(f"rows.{ending}", featurizer)) for ending in ("parquet", "jsonl", "csv")]
    return [[each.tolist() for each in (batch.fids, batch.labels, batch.times, batch.groups)] for batch in batches]


if __name__ == "__main__":
    if "late" not in sys.argv:
        featurize_everything()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        from_child = pool.apply_async(featurize_everything).get(timeout=60)
    sys.exit(from_child != featurize_everything())
