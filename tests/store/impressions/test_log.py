import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from fidstore.common.errors import DataLost, InputError, SpecError
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store
from fidstore.store.backends import impressions as rules
from fidstore.store.impressions import Progress
from fidstore.store.impressions.encoding import join
from fidstore.store.open import drop_store

from ...conftest import make_spec
from ...servers import wait_until
from .shown import LOOP, advance, page, show


def closed(store):
    log = store.impression_log
    return join(log.read(0, log.poll().closed, 10**6), Featurizer(store.spec)([]))


def learn_nothing(store):
    state = store.impression_log.poll()
    store.impression_log.acknowledge(Progress(state.closed, state.closed_rows))


def test_repeated_early_and_late_feedback_count_once(new_store):
    store = new_store(**LOOP)
    log = store.impression_log
    assert [log.feedback("a", 2), log.feedback("a", 2), log.feedback("a", 1)] == ["early", "repeated", "early"]
    assert [show(store, "a", places=[2, 0]), show(store, "a"), show(store, "b")] == ["recorded", "repeated", "recorded"]
    assert [log.feedback("b", 1, label) for label in (0, 1, 1, 0)] == ["accepted", "accepted", "repeated", "repeated"]
    with pytest.raises(InputError, match="did not show row 1"):
        log.feedback("a", 1)
    advance(store, 59)
    assert (log.counts().waiting, log.counts().backlog) == (7, 0)
    advance(store, 61)
    assert [log.feedback("b", 0), log.feedback("b", 0), log.feedback("b", 1)] == ["late", "late", "repeated"]

    counts = new_store.again(store).impression_log.counts()
    assert (counts.waiting, counts.backlog, counts.late, counts.unmatched, counts.lag_seconds) == (4, 5, 1, 1, 1)
    batch, _ = closed(store)
    assert batch.labels.tolist() == [1, 0, 0, 1, 0]
    assert batch.groups.tolist() == [1, 1, 2, 2, 2]


def test_wall_clock_closes_windows_with_no_traffic_and_no_learner(new_store):
    store = new_store(label="click", join_window="0.2s")
    show(store, "a")
    time.sleep(0.25)
    assert store.impression_log.feedback("a", 0) == "late"
    assert wait_until(lambda: store.impression_log.counts().backlog) == 3


@pytest.mark.parametrize(("stray", "position"), [(10**7, 0), (10**7, 2), (-(10**7), 1), (-(10**7), 3)])
def test_one_stray_time_closes_no_window(new_store, stray, position):
    store = new_store(**LOOP)
    seconds = [0, 1, 2, 3, 4]
    seconds.insert(position, stray)
    for number, second in enumerate(seconds):
        show(store, str(number), second)
    assert [store.impression_log.feedback(str(number), 0) for number in range(6)] == ["accepted"] * 6
    advance(store, 65)
    assert store.impression_log.counts().backlog == 18


def test_clock_runs_again_after_several_stray_times(new_store, monkeypatch):
    monkeypatch.setattr(rules, "BEHIND_IMPRESSIONS", 5)
    store = new_store(**LOOP)
    show(store, "first", -1)
    advance(store, 10**7)
    for second in range(10):
        show(store, str(second), second)
    assert store.impression_log.counts().waiting == 32
    advance(store, 70)
    assert store.impression_log.counts().backlog == 35


def test_impression_keeps_the_shown_rows_and_no_raw_value(memory_store):
    slots = {"user": {"id": 1}, "tags": {"id": 2}, "price": {"id": 3, "type": "number"}}
    store = memory_store(slots, weight="weight", **LOOP)
    rows = [{"tags": ["secret"] * size, "price": size or None, "weight": size + 1} for size in range(4)]
    featurize = partial(Featurizer(store.spec), context={"user": "secret", "at": 1e9})
    store.impression_log.record("secret", featurize(rows), [3, 0, 2], [0.5, 0.25, 0.125, 0.75])
    for id in "xy":
        store.impression_log.record(id, Featurizer(store.spec)([{"at": 1.1e9}]))

    batch, served = closed(store)
    expected = featurize([rows[3], rows[0], rows[2]])
    for field in ("fids", "lengths", "numbers", "weights", "times"):
        np.testing.assert_array_equal(getattr(batch, field), getattr(expected, field))
    assert served.tolist() == [0.75, 0.5, 0.125]
    assert b"secret" not in store.impression_log.read(0, 1, 1)[0].data


def test_apply_changes_the_window_of_waiting_impressions_for_every_process(new_store):
    store = new_store(**LOOP)
    other = new_store.again(store)
    show(store, "a")
    other.apply(Spec.from_dict(store.spec.to_dict() | {"join_window": "10m"}))
    advance(store, 100)
    assert store.impression_log.feedback("a", 0) == "accepted"
    other.apply(Spec.from_dict(store.spec.to_dict() | {"join_window": "1s"}))
    assert store.impression_log.feedback("a", 1) == "late"


def test_full_log_counts_the_loss_and_takes_impressions_again_once_learned(new_store):
    store = new_store(join_budget="20KB", **LOOP)
    outcomes = [show(store, str(second), second) for second in range(200)]
    counts = store.impression_log.counts()
    assert 15_000 < counts.bytes <= 20_000
    assert (counts.backlog + counts.waiting, counts.lost) == (
        3 * outcomes.count("recorded"),
        3 * outcomes.count("lost"),
    )
    assert counts.waiting == 6  # lost impressions move the clock too, and only the last two windows are unsettled
    learn_nothing(store)
    assert show(store, "more", 200) == "recorded"


def stored_bytes(places, request):
    """Return what the backend itself says that the logs take."""
    if places.kind == "folder":
        return sum(path.stat().st_size for path in Path("data").glob("*.impressions"))
    server = request.getfixturevalue(f"shared_{places.kind}")
    clients = [node.client for node in (server.masters() if places.kind == "cluster" else [server])]
    return sum(each.memory_usage(key, samples=0) for each in clients for key in each.keys("fidstore:*:impressions*"))


@pytest.mark.parametrize("has_learner", [True, False])
@pytest.mark.parametrize("new_store", ["folder", "redis", "cluster"], indirect=True)
def test_memory_levels_off_under_endless_traffic(new_store, request, monkeypatch, has_learner):
    monkeypatch.setattr(rules, "MAX_EARLY_FEEDBACK", 500)
    monkeypatch.setattr(rules, "SHORTEST_MEMORY_MS", 0)
    created = new_store(**LOOP, join_budget="1GB" if has_learner else "500KB")
    sizes = []
    for half in range(2):
        with new_store.again(created) as store:  # closing it empties SQLite's write-ahead log
            log = store.impression_log
            for step in range(half * 30, half * 30 + 30):
                batch = page(store, step * 60)
                ids = [f"{step} {number}" for number in range(100)]
                writes = [log.check_impression(id, batch) for id in ids]
                log.write_all(writes + [log.check_feedback(id + end, 0) for id in ids for end in ("", "never")])
                if has_learner:
                    learn_nothing(store)
            counts = log.counts()
        sizes.append(stored_bytes(new_store, request))
    assert sizes[1] - sizes[0] < 70_000  # the second half's 3,000 impressions take over 500,000 bytes
    assert counts.unmatched >= 5500
    assert (counts.lost == 0) == has_learner


def test_full_redis_counts_the_loss_and_still_takes_feedback(start_redis):
    server = start_redis()
    with open_store(server.url, make_spec(**LOOP)) as store:
        show(store, "a")
        server.client.config_set("maxmemory", 1)
        assert (show(store, "b"), store.impression_log.feedback("a", 0)) == ("lost", "accepted")
        assert store.impression_log.counts().lost == 3


def test_log_leaves_most_of_maxmemory_to_the_embedding_rows(start_redis):
    with open_store(start_redis("--maxmemory", "8000000").url, make_spec(**LOOP)) as store:
        outcomes = [show(store, str(number), items="a" * 5000) for number in range(15)]
        assert outcomes[-1] == "lost"
        assert 1_500_000 < store.impression_log.counts().bytes <= 2_000_000


def test_drop_removes_the_log(start_redis):
    server = start_redis()
    spec = make_spec(**LOOP)
    for url in ("data", server.url):
        with open_store(url, spec) as store:
            show(store, "a")
            store.impression_log.feedback("b", 0)
            store.erase(page(store))
    with open_store(server.url, spec) as running:
        assert all(key.startswith(b"fidstore:") for key in server.client.scan_iter())
        for url in ("data", server.url):
            drop_store(url, spec.name)
        with pytest.raises(DataLost):
            show(running, "c")
    assert (server.client.keys(), list(Path("data").iterdir())) == ([], [])


def test_bad_calls_are_refused_and_record_nothing(memory_store):
    store = memory_store(**LOOP)
    log = store.impression_log
    refused = {
        "needs its time": lambda: log.record("a", Featurizer(store.spec)([{"item": "a"}])),
        "in the future": lambda: show(store, "a", 10**10),
        "different whole numbers": lambda: show(store, "a", places=[1, 1]),
        "from 0 to 2": lambda: show(store, "a", places=[3]),
        "at least one row": lambda: show(store, "a", places=[]),
        "one probability": lambda: show(store, "a", probabilities=[0.5]),
        "printable text": lambda: show(store, ""),
        "counted from 0": lambda: log.feedback("a", -1),
        "from 0 to 1": lambda: log.feedback("a", 0, float("nan")),
        "no join_window": lambda: show(memory_store(label="click"), "a"),
    }
    for message, call in refused.items():
        with pytest.raises(InputError, match=message):
            call()
    assert log.counts().bytes == 0


@pytest.mark.parametrize(
    "settings", [{"join_window": "1m"}, {"label": "click", "join_window": "never"}, {"join_budget": "1GB"}]
)
def test_spec_refuses_a_join_that_could_learn_nothing(settings):
    with pytest.raises(SpecError, match="join_"):
        make_spec(**settings)
