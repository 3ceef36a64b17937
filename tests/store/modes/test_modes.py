"""What every mode promises on every kind of store, and the arithmetic of each."""

import itertools

import numpy as np
import pytest
import torch

from fidstore.featurizer import Featurizer, InputError, SpecError
from fidstore.store import open_store
from fidstore.store.modes import MODES
from fidstore.store.modes.base import CodedFids
from fidstore.store.modes.binary import BinaryCode
from fidstore.store.modes.dhe import ROW_FLOATS, STORED_SCALE
from fidstore.store.modes.qr import QuotientRemainder
from fidstore.store.rows.vectors import read
from fidstore.store.shard.cache import ANY_TIME

from ...conftest import make_spec
from ..rows import EXACT, SGD, ids, initial, level, push

BUDGETED = [mode for mode in MODES if mode != "full"]
CLOCK = ids(1, slot=2)
RANDOM = np.random.default_rng(0)


def slots_for(mode, budget="60KB", **keys):
    kind = mode if isinstance(mode, str) else mode["kind"]
    keys |= ({} if kind == "full" else {"budget": budget}) | ({"companions": ["other"]} if kind == "semantic" else {})
    return {"item": {"id": 1, "mode": mode, **keys}, "other": {"id": 2}}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("mode", MODES)
def test_mode_keeps_the_contract(new_store, memory_store, mode, dtype):
    settings = {"slots": slots_for(mode, dtype=dtype), "time": "t", "ttl": "100s", "optimizer": {"lr": 0.2}}
    store, twin = new_store(**settings), memory_store(**settings)
    other, fids, codes = new_store.again(store), ids(*range(12)), np.arange(1, 13) << 20
    fresh, targets = store.lookup(fids, codes=codes), np.random.default_rng(0).normal(0, 0.5, (12, 4))
    assert (len(store), np.abs(fresh).max() < 0.3) == (0, True)

    for step in range(25):
        gradients = other.lookup(fids, codes=codes) - targets
        for each in (store, twin):
            each.update(fids, gradients, codes=codes, time=1000 + 20 * step, request_id=str(step))
    learned = other.lookup(fids, codes=codes)
    assert np.square(learned - targets).mean() < 0.05 * np.square(fresh - targets).mean()
    np.testing.assert_allclose(learned, twin.lookup(fids, codes=codes), atol=1e-5)

    assert push(other, fids, time=1480, request_id="24").repeated
    with pytest.raises(InputError, match="overflow"):
        push(store, fids, by=1e37, time=1490)
    np.testing.assert_array_equal(store.lookup(fids, codes=codes), learned)

    push(store, CLOCK, time=1580)
    np.testing.assert_array_equal(other.lookup(fids, codes=codes), fresh)
    store.sweep()
    assert len(store) == 1


@pytest.mark.parametrize("mode", MODES)
def test_erase_is_real_or_refused(new_store, mode):
    store = new_store(slots_for(mode), **EXACT | {"optimizer": {"kind": "sgd", "lr": 0.01}})
    push(store, np.concatenate([ids(1, 2), CLOCK]))
    before = store.lookup(ids(1, 2))
    if MODES[mode].erasable:
        assert [store.erase(ids(1, 1, 3)), store.erase(ids(1))] == [1, 0]
        before[0] = initial(store, ids(1))
        assert [store.explain(fid).state for fid in ids(1, 2)] == ["unseen", "trained"]
    else:
        with pytest.raises(InputError, match="no lasting row"):
            store.erase(np.concatenate([CLOCK, ids(1)]))
        assert [store.explain(fid).state for fid in (ids(1)[0], CLOCK[0])] == ["shared", "trained"]
    np.testing.assert_array_equal(new_store.again(store).lookup(ids(1, 2)), before)


@pytest.mark.parametrize("optimizer", ["rowwise_adagrad", "adam"])
@pytest.mark.parametrize("mode", BUDGETED)
def test_endless_ids_stay_within_the_budget(memory_store, mode, optimizer):
    store = memory_store(slots_for(mode), optimizer=optimizer)
    for start in range(0, 60_000, 20_000):
        push(store, ids(*range(start, start + 20_000)), by=0.001, codes=RANDOM.integers(2**32, size=20_000))
    assert 45_000 < store.stats().bytes <= 60_000


@pytest.mark.parametrize("mode", BUDGETED)
def test_too_small_a_budget_names_the_least_that_works(mode):
    with pytest.raises(SpecError, match="needs at least") as raised:
        open_store("memory://", make_spec(slots_for(mode, 10)))
    least = int(str(raised.value).split()[-2])
    with open_store("memory://", make_spec(slots_for(mode, least))) as store:
        push(store, ids(*range(100)), by=0.01, codes=np.full(100, 1 << 20))
        assert store.stats().bytes <= least
    with pytest.raises(SpecError):
        open_store("memory://", make_spec(slots_for(mode, least - 1)))


def test_top_level_budget_is_one_pool_for_all_slots(memory_store):
    store = memory_store({"a": {"id": 1}, "b": {"id": 2}, "c": {"id": 3, "dim": 2}}, mode="hash", budget="30KB")
    push(store, np.concatenate([ids(*range(9000), slot=slot) for slot in (1, 3)]))
    assert [region.slots for region in store.stats().regions] == [["a", "b"], ["c"]]
    assert 29_000 < store.stats().bytes <= 30_000


@pytest.mark.parametrize(
    ("mode", "rows", "count"),
    [
        (QuotientRemainder(), 2000, 1_000_000),
        (QuotientRemainder(parts=3), 300, 1_000_000),
        (QuotientRemainder(split="crt"), 2000, 999_000),
        (QuotientRemainder(split="crt", parts=3), 303, 999_900),
        (BinaryCode(parts=2), 2048, 2**20),
        (BinaryCode(), 330, 2**20),
        (BinaryCode(cut="skip"), 330, 2**20),
    ],
)
def test_partition_is_one_to_one_on_its_range(mode, rows, count):
    numbers = mode.partition(rows)(np.arange(count, dtype=np.uint64))
    sizes = numbers.max(axis=0) + 1
    assert sizes.sum() <= rows
    assert len(np.unique(np.ravel_multi_index(numbers.T, sizes))) == count


def stored_rows(store, keys, width, scale):
    layout = store.schema.layout
    with store._cache.read(store.schema, keys, [0], ANY_TIME) as (stored, _):
        return torch.tensor(read(layout, stored, stored.locate(layout)[0], width, scale), dtype=torch.float64)


def assert_steps_as_autograd(store, keys, width, scale, forward, fids, codes=None):
    """With SGD at a rate of 1, an update moves each stored row by minus its gradient."""
    distinct, places = np.unique(keys, return_inverse=True)
    rows = stored_rows(store, distinct, width, scale).requires_grad_()
    vectors, gradients = forward(rows[places]), RANDOM.normal(0, 0.1, (len(fids), store.spec.width))
    np.testing.assert_allclose(store.lookup(fids, codes=codes), vectors.detach(), atol=1e-5)
    vectors.backward(torch.tensor(gradients))
    store.update(fids, gradients, codes=codes)
    np.testing.assert_allclose((rows - stored_rows(store, distinct, width, scale)).detach(), rows.grad, atol=1e-5)


JOINS = {
    "sum": lambda parts: parts.sum(1) / parts.shape[1] ** 0.5,
    "product": lambda parts: parts[:, 0] * (1 + parts[:, 1:]).prod(1),
    "concat": lambda parts: parts[:, :, : 6 // parts.shape[1]].flatten(1),
}
SHARED = [
    {"kind": "qr"},
    {"kind": "qr", "split": "crt", "parts": 3},
    {"kind": "binary"},
    {"kind": "binary", "cut": "skip"},
]


@pytest.mark.parametrize(
    "mode", [{"kind": "hash"}, *(each | {"join": join} for each, join in itertools.product(SHARED, JOINS))]
)
def test_shared_rows_step_as_autograd(memory_store, mode):
    store = memory_store(slots_for(mode, "1KB"), dim=6, optimizer=SGD, init_scale=0.5)
    fids = ids(*RANDOM.integers(30, size=50))
    (scheme,) = store.schema.router.route(CodedFids(fids))[0].schemes
    join = JOINS[mode.get("join", "sum")]
    assert_steps_as_autograd(store, scheme.keys(CodedFids(fids)), 6, 0.5, lambda rows: join(rows.view(50, -1, 6)), fids)


@pytest.mark.parametrize("encoding", ["uniform", "gaussian"])
def test_dhe_steps_as_autograd(memory_store, encoding):
    store = memory_store(slots_for({"kind": "dhe", "encoding": encoding, "layers": 3}, "20KB"), optimizer=SGD)
    fids = ids(*RANDOM.integers(30, size=50))
    (decoder,) = store.schema.router.route(CodedFids(fids))[0].schemes
    encoded = decoder.encode(ids(*range(2000)))
    assert (encoded.mean(), encoded.var()) == pytest.approx((0, 1 if encoding == "gaussian" else 1 / 3), abs=0.02)

    def forward(rows):
        values, flat = torch.tensor(decoder.encode(fids)).double(), rows.flatten()
        for number, (inputs, outputs) in enumerate(itertools.pairwise(decoder.sizes)):
            weights, flat = flat[: (inputs + 1) * outputs].view(-1, outputs), flat[(inputs + 1) * outputs :]
            values = (values @ weights[:-1] + weights[-1]) * float(decoder.scales[number])
            if number < 3:
                values = torch.nn.functional.mish(torch.nn.functional.layer_norm(values, [outputs]))
        return values

    assert_steps_as_autograd(store, decoder.keys(None), ROW_FLOATS, STORED_SCALE, forward, fids)


@pytest.mark.parametrize("mode", ["tiered", "semantic"])
def test_tiered_and_semantic_step_as_autograd(memory_store, mode):
    store = memory_store(slots_for(mode, "3KB", dtype="float32"), optimizer=SGD, init_scale=0.5)
    picks = RANDOM.permutation(np.repeat(np.arange(20), 2))
    fids, codes = ids(*picks), (1 + picks % 2) << 20
    push(store, fids, by=0, codes=codes)
    narrow = torch.tensor([store.explain(fid).state == "narrow" for fid in ids(*range(20))])
    assert 0 < narrow.sum() < 20

    start, own, prefixes = (
        torch.tensor(store.lookup(fids)),
        torch.zeros(20, 4).requires_grad_(),
        torch.zeros(2, 4).requires_grad_(),
    )

    def forward():
        private = torch.where(narrow[:, None], own * torch.tensor([2.0, 0, 0, 0]), own)
        return start + private[picks] + prefixes[picks % 2] * (mode == "semantic")

    gradients = RANDOM.normal(0, 0.1, (40, 4))
    forward().backward(torch.tensor(gradients))
    torch.optim.SGD([own, prefixes], lr=1).step()
    store.update(fids, gradients, codes=codes)
    np.testing.assert_allclose(store.lookup(fids), forward().detach(), atol=1e-5)


def test_fid_that_turns_hot_gets_a_private_row_and_no_prediction_jumps(memory_store):
    store = memory_store(slots_for("tiered", "300B"), optimizer=SGD)
    push(store, ids(1, 2, 3), by=0.25)
    before = store.lookup(ids(1, 2, 3))
    assert [store.explain(fid).state for fid in ids(1, 2, 3)] == ["trained", "trained", "narrow"]
    for _ in range(3):
        push(store, ids(3), by=0)
    assert sorted(store.explain(fid).state for fid in ids(1, 2)) == ["narrow", "trained"]
    assert store.explain(ids(3)[0]).state == "trained"
    np.testing.assert_allclose(store.lookup(ids(3)), before[2:], atol=2e-3)
    np.testing.assert_allclose(level(store, ids(1, 2)), before[:2, 0], atol=2e-3)


def test_frequent_fids_outlast_a_flood_of_new_ones(memory_store):
    store, regulars = memory_store(slots_for("tiered", "30KB"), **EXACT), ids(*range(300))
    for start in range(1000, 41_000, 1000):
        push(store, np.concatenate([regulars, ids(*range(start, start + 1000))]))
    assert np.mean(np.array(level(store, regulars)) > 30) > 0.97
    assert np.mean(np.array(level(store, ids(*range(50_000, 55_000)))) != 0) < 0.03


@pytest.mark.parametrize("meaning", [{"companions": ["genres"]}, {"content": "vector"}])
def test_new_id_starts_from_what_similar_ones_learned(new_store, meaning):
    slots = {"item": {"id": 1, "mode": "semantic", **meaning}, "genres": {"id": 2}, "seen": {"share": "item"}}
    store = new_store(slots, **EXACT)
    featurize = Featurizer(store.spec, slots=["item"])
    old = featurize([{"item": "old", "genres": ["a", "b"], "vector": [1.0, 2.0, 3.0]}])
    push(store, old.fids, codes=old.codes)
    new = [
        {"item": "like", "genres": ["b", "a"], "vector": "1.001,2,3"},
        {"item": "unlike", "genres": "c", "vector": [-1, -2, -3]},
    ]
    like, unlike, unknown = level(store, featurize([*new, {"item": "bare"}]))
    assert (like >= 1, unlike, unknown) == (True, 0, 0)
    assert level(store, Featurizer(store.spec, slots=["seen"])([{"seen": "old"}])) == [like + 1]


def test_each_occurrence_goes_by_its_own_code_until_the_first_is_remembered(new_store):
    store = new_store(slots_for("semantic"), **EXACT)
    fids, codes = ids(1, 1, 1, 1), np.array([0, 5, 6, 5]) << 20

    def levels(fids, codes):
        return store.lookup(fids, codes=codes)[:, 0].tolist()

    assert levels(fids, codes) == [0, 0, 0, 0]
    push(store, fids, codes=codes)
    assert levels(ids(2, 2, 2, 2), codes) == [0, 2, 1, 2]
    assert levels(fids, codes) == [4 + 2] * 4
    store.erase(ids(1))
    assert levels(fids, codes) == [0, 2, 1, 2]
    assert levels(fids, codes[::-1]) == [2, 1, 2, 0]


@pytest.mark.parametrize("mode", ["full", "tiered"])
def test_steps_below_float16s_spacing_add_up(memory_store, mode):
    store, fids = memory_store(slots_for(mode, "1MB", dtype="float16"), **EXACT), ids(*range(50))
    for first in (1.0, 0.0):
        store.erase(fids)
        push(store, fids, by=first)
        step = 1e-4 if first else 1e-8  # the spacing is 1e-3 at 1, and 6e-8 at 0
        for _ in range(300):
            push(store, fids, by=step)
        assert store.lookup(fids).mean() - first == pytest.approx(300 * step, rel=0.05)


def test_float16_rows_hold_every_half_exactly_and_refuse_more(memory_store):
    store = memory_store(dim=31, dtype="float16", **EXACT)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].astype(np.float32).reshape(-1, 31)
    store.assign(ids(*range(len(halves))), halves)
    np.testing.assert_array_equal(store.lookup(ids(*range(len(halves)))), halves)
    assert store.stats().bytes == len(halves) * (16 + 64)
    with pytest.raises(InputError, match="overflow"):
        push(store, ids(9999), by=70_000)
