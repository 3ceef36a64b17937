from itertools import pairwise

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, LimitError, rebatch
from fidstore.featurizer.batch import MAX_GROUP_ROWS

from ..conftest import make_spec

SLOTS = {
    "mean": {"id": 1},
    "sum": {"id": 2, "pooling": "sum", "dim": 2},
    "sequence": {"share": "mean", "pooling": "none", "max_length": 3},
    "open": {"id": 3, "pooling": "none"},
}


@pytest.mark.parametrize(("group", "sizes"), [(None, [4, 4, 4, 1]), ("g", [6, 6, 1])])
def test_rebatching_keeps_every_row_and_each_group_whole(group, sizes):
    featurizer = Featurizer(make_spec(SLOTS, label="y", **{"group": group} if group else {}))
    rows = [{"mean": list(range(n % 3)), "open": [n], "y": n % 2, "g": n // 3} for n in range(13)]
    batches = list(rebatch([featurizer(rows[:5]), featurizer(rows[5:6]), featurizer(rows[6:])], 4))
    assert [len(batch) for batch in batches] == sizes
    joined, whole = sum(batches[1:], batches[0]), featurizer(rows)
    assert (joined.fids.tolist(), joined.labels.tolist()) == (whole.fids.tolist(), whole.labels.tolist())


def test_rebatching_agrees_with_cutting_the_whole():
    featurizer, random = Featurizer(make_spec(group="g")), np.random.default_rng(0)
    for _ in range(100):
        groups, sizes = np.cumsum(random.random(40) < 0.4), random.integers(1, 9, 50).tolist()
        whole, ends = featurizer({"user": range(40), "g": groups}), [0]
        chunks = [whole[start:stop] for start, stop in pairwise([0, *np.sort(random.integers(41, size=6)), 40])]
        for size in sizes:
            ends += [groups.searchsorted(groups[min(ends[-1] + size, 40) - 1], "right")] * int(ends[-1] < 40)
        expected = [whole[start:stop].fids.tolist() for start, stop in pairwise(ends)]
        assert [batch.fids.tolist() for batch in rebatch(chunks, iter(sizes))] == expected


@pytest.mark.parametrize("chunk_rows", [100, 4096, 50_000])
def test_group_past_the_limit_is_refused_as_soon_as_it_is_seen(chunk_rows):
    featurizer = Featurizer(make_spec(group="g"))
    whole = featurizer({"g": [*range(1, 513), *[0] * 40_000]})
    starts = iter(range(0, len(whole), chunk_rows))
    batches = rebatch((whole[start : start + chunk_rows] for start in starts), 256)
    assert [len(next(batches)), len(next(batches))] == [256, 256]
    with pytest.raises(LimitError, match=r"group column .* more than 10,000 rows.* from row 513 "):
        next(batches)
    assert next(starts, 0) <= 512 + MAX_GROUP_ROWS + chunk_rows


def test_group_at_the_limit_is_one_batch():
    whole = Featurizer(make_spec(group="g"))({"g": [1] * MAX_GROUP_ROWS + [2] * MAX_GROUP_ROWS})
    chunks = [whole[start : start + 999] for start in range(0, len(whole), 999)]
    assert [len(batch) for batch in rebatch(chunks, 256)] == [MAX_GROUP_ROWS, MAX_GROUP_ROWS]
