from itertools import pairwise

import numpy as np
import pytest
import torch

from fidstore.featurizer import CellError, Featurizer, LimitError, rebatch
from fidstore.featurizer.batch import MAX_GROUP_ROWS

from ..conftest import make_spec

SLOTS = {
    "mean": {"id": 1},
    "sum": {"id": 2, "pooling": "sum", "dim": 2},
    "sequence": {"share": "mean", "pooling": "none", "max_length": 3},
    "open": {"id": 3, "pooling": "none"},
}
ROWS = [{"mean": [1, 2], "sum": [1, 2, 3], "sequence": [5], "open": [1, 2]}, {"mean": 3, "sequence": [6, 7]}]


def test_pooling_and_its_gradient_match_autograd():
    batch = Featurizer(make_spec(SLOTS))(ROWS)
    vectors = torch.randn(len(batch.fids), 4, requires_grad=True)
    runs = batch.split(vectors)

    def padded(slot, length):
        return torch.stack([torch.cat([run, torch.zeros(length - len(run), 4)]) for run in runs[slot]])

    expected = {
        "mean": torch.stack([run.mean(0) for run in runs["mean"]]),
        "sum": torch.stack([run.sum(0)[:2] for run in runs["sum"]]),
        "sequence": padded("sequence", 3),
        "open": padded("open", 2),
    }
    pooled = batch.pool(vectors.detach().numpy())
    gradients = {slot: torch.randn_like(tensor) for slot, tensor in expected.items()}
    sum((expected[slot] * gradients[slot]).sum() for slot in expected).backward()
    for slot, tensor in expected.items():
        np.testing.assert_allclose(pooled[slot], tensor.detach().numpy(), atol=1e-6)
    unpooled = batch.unpool({slot: each.numpy() for slot, each in gradients.items()}, 4)
    np.testing.assert_allclose(unpooled, vectors.grad.numpy(), atol=1e-6)


def test_no_rows_give_an_empty_batch():
    batch = Featurizer(make_spec(SLOTS | {"n": {"id": 9, "type": "number"}}))([])
    assert batch.pool(np.zeros((0, 4)))["sequence"].shape == (0, 3, 4)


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


def test_times_are_read_in_every_usual_spelling():
    spellings = [
        1706745600,
        1706745600000,
        "1706745600",
        "2024-02-01",
        "2024-02-01T01:00:00+01:00",
        "2024-02-01 00:00Z",
    ]
    assert set(Featurizer(make_spec(time="t"))({"t": spellings}).times) == {1706745600}
    assert Featurizer(make_spec(time="t", time_format="%d/%m/%Y"))({"t": ["01/02/2024"]}).times == [1706745600]


def test_other_spellings_are_read_where_they_can_mean_one_thing_only():
    spellings = [
        "14/11/2023 22:13",
        "11/14/2023 10:13 PM",
        "14.11.2023 22:13:00",
        "2023/11/14 22:13",
        "14 Nov 2023 22:13",
    ]
    assert set(Featurizer(make_spec(time="t"))({"t": spellings}).times) == {1699999980}
    for unclear in ("01/02/2024", "23/11/14"):
        with pytest.raises(CellError, match="time_format"):
            Featurizer(make_spec(time="t"))({"t": [unclear]})


@pytest.mark.parametrize(("key", "cell"), [("label", 7), ("label", None), ("time", "01/02/2024"), ("weight", -1)])
def test_bad_outcome_is_an_error(key, cell):
    with pytest.raises(CellError, match='row 1, column "c"'):
        Featurizer(make_spec(**{key: "c"}))({"c": [1, cell]})


@pytest.mark.parametrize("chunk_rows", [100, 4096, 50_000])
def test_group_past_the_limit_is_refused_as_soon_as_it_is_seen(chunk_rows):
    featurizer = Featurizer(make_spec(group="g"))
    whole = featurizer({"g": [*range(1, 513), *[0] * 40_000]})
    starts = iter(range(0, len(whole), chunk_rows))
    batches = rebatch((whole[start : start + chunk_rows] for start in starts), 256)
    assert [len(next(batches)), len(next(batches))] == [256, 256]
    with pytest.raises(LimitError, match=r"group column .* more than 10,000 rows .* starting 512 rows"):
        next(batches)
    assert next(starts, 0) <= 512 + MAX_GROUP_ROWS + chunk_rows


def test_group_at_the_limit_is_one_batch():
    whole = Featurizer(make_spec(group="g"))({"g": [1] * MAX_GROUP_ROWS + [2] * MAX_GROUP_ROWS})
    chunks = [whole[start : start + 999] for start in range(0, len(whole), 999)]
    assert [len(batch) for batch in rebatch(chunks, 256)] == [MAX_GROUP_ROWS, MAX_GROUP_ROWS]
