import itertools
import tracemalloc

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from cityhash import CityHash64, CityHash64WithSeed

from fidstore.featurizer import Featurizer, LimitError, fid

from ..conftest import make_spec

SLOTS = {"a": {"id": 1}, "b": {"id": 2, "split": "|"}, "ab": {"id": 3, "cross": ["a", "b"]}}
FEATURIZER = Featurizer(make_spec(SLOTS))
HUNDRED = [str(number) for number in range(100)]
ZEROS = pa.array(np.zeros(3000, np.int8))


def refuse_over_a_million(total):
    if total > 1_000_000:
        raise LimitError(f"{total} is too many")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [0, 1, 3, 300])
@pytest.mark.parametrize("form", [list, pl.DataFrame, pa.Table.from_pylist])
def test_totals_rise_to_the_number_of_fids(form, count):
    rows = [{"a": HUNDRED[: number % 4], "b": "|".join(HUNDRED[: number % 5])} for number in range(count)]
    without_b = [{"a": row["a"]} for row in rows]
    for given, context in [(rows, None), (without_b, {"b": "x|y|z"})]:
        totals = []
        batch = FEATURIZER(form(given), context=context, admit=totals.append)
        assert totals == sorted(set(totals))
        assert totals[-1] == len(batch.fids)


def repeated_text_views():
    one = pa.array(["x" * 100_000], pa.string_view())
    views = pa.py_buffer(one.buffers()[1].to_pybytes()[:16] * 3000)
    return pa.Array.from_buffers(pa.string_view(), 3000, [None, views, *one.buffers()[2:]])


EXPANSIONS = {
    "crossed context": lambda: ([{}] * 3300, {"a": HUNDRED, "b": HUNDRED}),
    "context list": lambda: ([{}] * 3300, {"a": HUNDRED * 100}),
    "crossed rows": lambda: ([{"a": HUNDRED, "b": HUNDRED}] * 200, None),
    "lists": lambda: ([{"a": HUNDRED * 100}] * 3300, None),
    "split text": lambda: ([{"b": "|" * 9000}] * 150, None),
    "split column": lambda: (pl.DataFrame({"b": ["|" * 9000] * 300}), None),
    "dictionary of lists": lambda: (pa.table({"a": pa.DictionaryArray.from_arrays(ZEROS, [HUNDRED * 100])}), None),
    "dictionary of text": lambda: (pa.table({"a": pa.DictionaryArray.from_arrays(ZEROS, ["x" * 100_000])}), None),
    "runs": lambda: (pa.table({"a": pa.RunEndEncodedArray.from_arrays([3000], [HUNDRED * 100])}), None),
    "list views": lambda: (pa.table({"a": pa.ListViewArray.from_arrays([0] * 3000, [9000] * 3000, range(9000))}), None),
    "text views": lambda: (pa.table({"a": repeated_text_views()}), None),
    "nulls": lambda: (pa.table({"a": pa.Array.from_buffers(pa.null(), 2**40, [None])}), None),
}


@pytest.mark.parametrize("name", EXPANSIONS)
def test_expansion_is_refused_before_it_is_allocated(name):
    rows, context = EXPANSIONS[name]()

    def refused():
        with pytest.raises(LimitError, match="is too many"):
            FEATURIZER(rows, context=context, admit=refuse_over_a_million)

    refused()  # the first call may import modules
    assert peak_bytes(refused) < 4_000_000


@pytest.mark.parametrize("context", [{"a": HUNDRED, "b": HUNDRED}, {"a": HUNDRED}])
def test_a_crossed_fid_takes_few_bytes(context):
    rows = [{} if "b" in context else {"b": HUNDRED}] * 200
    assert peak_bytes(lambda: FEATURIZER(rows, context=context)) < 32 * 200 * 10_200


def test_max_length_keeps_the_last_combinations_of_a_large_cross():
    featurizer = Featurizer(make_spec(SLOTS | {"ab": SLOTS["ab"] | {"max_length": 150}}), slots=["ab"])
    rows = [{"a": HUNDRED[: 1 + number % 7]} for number in range(400)]
    batch = featurizer(rows, context={"b": HUNDRED})
    pairs = [pair for row in rows for pair in list(itertools.product(row["a"], HUNDRED))[-150:]]
    assert batch.fids.tolist() == [3 << 48 | CityHash64WithSeed(b, CityHash64(a)) % 2**48 for a, b in pairs]


def test_long_text_is_cut_to_max_length_without_splitting_it_all():
    featurizer = Featurizer(make_spec({"b": {"id": 2, "split": "--", "max_length": 2}}))
    rows = [{"b": "ab--" * 500_000 + "y---z"}]
    assert featurizer(rows).fids.tolist() == [fid(2, "y"), fid(2, "-z")]
    assert peak_bytes(lambda: featurizer(rows)) < 4_000_000
