import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from fidstore.common.errors import InputError, StoreError
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.ctr.training.lease import commit_nothing
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import export_store, import_store, open_store

from ....conftest import Places, make_spec
from ....servers import ROOT, running, wait_until
from ....store.impressions.shown import LOOP, START, advance, page, show
from .loop import Learner, assert_learned_once, send, shows_and_clicks


@pytest.fixture(params=["sharded folder", "redis", "cluster"])
def new_store(request, stack):
    return Places(request.param, request, stack)


@pytest.mark.parametrize("kind", ["sharded folder", "redis", "cluster"])
def test_each_example_is_learned_once_through_kills_and_a_redis_restart(kind, request, stack, start_redis):
    server = start_redis("--appendonly", "yes") if kind == "redis" else None
    url = server.url if server else Places(kind, request, stack).url
    url = url if "://" in url else Path(url).absolute()
    store = stack.enter_context(open_store(url, make_spec(**LOOP)))
    command = [sys.executable, "-m", "tests.ctr.sources.feedback.loop", url, store.spec.name, 240]
    with running(command, cwd=ROOT):  # leaving the block is a kill -9 of the traffic and the learner
        wait_until(lambda: store.impression_log.counts().learned > 60, 120)
    killed_at = store.impression_log.counts().learned
    with running(command, cwd=ROOT) as process:
        if server:
            wait_until(lambda: store.impression_log.counts().learned > killed_at + 30, 120)
            server.kill()
            server.start()
        assert process.wait(120) == 0
    assert killed_at < 720
    assert_learned_once(store, 240)


def test_redis_that_restarts_from_a_snapshot_takes_the_log_and_the_marks_back_together(start_redis, stack):
    server = start_redis()
    store = stack.enter_context(open_store(server.url, make_spec(**LOOP)))
    send(store, range(12))
    learner = Learner(store)
    learner.learn(next(learner.batches))
    server.client.save()
    learner.learn_backlog()
    server.kill()
    server.start()
    Learner(store).learn_backlog()
    assert_learned_once(store, 12)


def test_loop_runs_on_the_primary_that_sentinel_names(start_redis, stack, tmp_path):
    settings = tmp_path / "sentinel.conf"
    settings.write_text(f"sentinel monitor ranking 127.0.0.1 {start_redis().port} 1\n")
    url = f"redis+sentinel://127.0.0.1:{start_redis(sentinel_file=settings).port}/ranking"
    store = stack.enter_context(open_store(url, make_spec(**LOOP)))
    send(store, range(6))
    Learner(store).learn_backlog()
    assert_learned_once(store, 6)


def test_learner_that_dies_before_or_after_its_commit_learns_nothing_twice(new_store):
    store = new_store(**LOOP)
    send(store, range(12))
    next(Learner(store).batches)
    learner = Learner(store)
    learner.commit(next(learner.batches))
    Learner(new_store.again(store), size=5).learn_backlog()
    assert_learned_once(store, 12)


@pytest.mark.parametrize("new_store", ["sharded folder", "cluster"], indirect=True)
def test_partial_commit_is_finished_with_the_same_impressions(new_store, monkeypatch):
    store = new_store(**LOOP)
    send(store, range(24))
    dying = new_store.again(store)
    learner = Learner(dying, size=30)
    learner.learn(next(learner.batches))
    append = dying._backend.append

    def reach_one_shard(appends, needs_room):
        append(appends[:1], needs_room)
        raise StoreError("killed")

    monkeypatch.setattr(dying._backend, "append", reach_one_shard)
    with pytest.raises(StoreError, match="killed"):
        learner.learn(next(learner.batches))
    assert store.stats().partial_mark is not None
    Learner(store, size=4).learn_backlog()
    assert_learned_once(store, 24)


def test_rollback_learns_again_what_came_after_the_export(new_store):
    store = new_store(**LOOP)
    send(store, range(12))
    learner = Learner(store)
    learner.learn(next(learner.batches))
    export_store(store, "good.parquet")
    learner.learn_backlog()
    import_store("good.parquet", new_store.url, replace=True).close()
    learner = Learner(store)
    assert store.impression_log.counts().learned == 9
    learner.learn_backlog()
    assert_learned_once(store, 12)


def test_stretch_that_a_rollback_undid_can_be_skipped(stack):
    store = stack.enter_context(open_store("data", make_spec(**LOOP)))
    send(store, range(12))
    learner = Learner(store)
    learner.learn(next(learner.batches))
    export_store(store, "good.parquet")
    learner.learn(next(learner.batches))
    undone = store.stats().mark
    import_store("good.parquet", "data", replace=True).close()
    commit_nothing(store, None, Learner(store).source.mark_for_skipping(undone))
    Learner(store).learn_backlog()
    counts = store.impression_log.counts()
    assert (counts.learned, counts.positives, counts.skipped, counts.backlog) == (27, 9, 9, 0)
    assert [shows_and_clicks(store, user)[0][0] for user in "2356"] == [3, 0, 0, 3]


@pytest.mark.parametrize("later_visits", [0, 3])
def test_rollback_past_the_log_counts_what_is_gone_as_skipped(new_store, later_visits):
    store = new_store(**LOOP)
    export_store(store, "empty.parquet")
    for number in range(4):
        show(store, str(number))
    advance(store, 1000)
    Learner(store).learn_backlog()
    if later_visits:
        send(store, range(200, 200 + later_visits))
    import_store("empty.parquet", new_store.url, replace=True).close()
    learner = Learner(store)
    while marked := next(learner.batches):
        if not len(marked.batch):
            commit_nothing(store, None, marked.mark)
        learner.learn(marked)
    counts = store.impression_log.counts()
    assert (counts.skipped, counts.backlog, counts.positives) == (12, 0, later_visits)
    assert shows_and_clicks(store)[0] == [0, 0]
    assert len(learner.notices) == 1


def test_skipped_batch_is_counted_and_a_held_one_stays(new_store):
    store = new_store(**LOOP)
    send(store, range(6))
    learner = Learner(store)
    held = next(learner.batches)
    assert next(learner.batches).mark == held.mark
    commit_nothing(store, None, held.mark)
    learner.source.pass_over(len(held.batch))
    Learner(store).learn_backlog()
    counts = store.impression_log.counts()
    assert (counts.skipped, counts.learned, counts.positives, counts.backlog) == (9, 9, 3, 0)
    assert [shows_and_clicks(store, user)[0] for user in "23"] == [[0, 0], [3, 1]]


@pytest.mark.parametrize("when", ["waiting", "on its way", "on its way, and the learner dies"])
def test_erased_id_does_not_come_back(new_store, when):
    store = new_store(**LOOP)
    ann = int(page(store).fids[0])
    show(store, "before")
    if when == "waiting":
        new_store.again(store).erase([ann])
    advance(store, 61)
    learner = Learner(store)
    marked = next(learner.batches)
    if when != "waiting":
        new_store.again(store).erase([ann])
    if "dies" in when:
        learner.commit(marked)
        learner = Learner(store)
    else:
        learner.learn(marked)
    assert store.explain(ann).state == "unseen"

    show(store, "after", 61)
    advance(store, 130)
    learner.learn_backlog()
    assert shows_and_clicks(store) == ([3, 0], [[2, 0]] * 3)


def test_waiting_impressions_outlive_a_change_of_slots(memory_store):
    store = memory_store({"user": {"id": 2}, "item": {"id": 3}}, **LOOP)
    old = page(store, items="ab")
    store.impression_log.record("old", old)
    slots = {"price": {"id": 1, "type": "number"}, "user": {"id": 2, "retired": True}, "item": {"id": 3}}
    store.apply(Spec.from_dict(store.spec.to_dict() | {"slots": slots}))
    new = Featurizer(store.spec)([{"price": 5, "item": "c", "at": START}])
    store.impression_log.record("new", new)
    advance(store, 61)
    batch = next(Learner(store).batches).batch
    assert batch.split(batch.fids.tolist()) == {
        "price": [[], [], [new.fids[0]]],
        "item": [[old.fids[2]], [old.fids[3]], [new.fids[1]]],
    }
    np.testing.assert_array_equal(batch.numbers, [[np.nan], [np.nan], [5]])


def test_scores_are_those_that_were_served_and_a_stray_time_moves_no_clock(memory_store):
    store = memory_store(**LOOP)
    for number, second in enumerate([0, 0, 10**7, 0]):
        show(store, str(number), second, probabilities=[0.5, 0.25, 0.25] if number else None)
        store.impression_log.feedback(str(number), 0)
    advance(store, 61)
    learner = Learner(store, size=1)
    learner.learn_backlog()
    next(learner.batches)
    counts = store.impression_log.counts()
    expected = (1, -np.log([0.5, 0.75, 0.75]).mean(), 1, 1 / 3)
    assert (counts.auc, counts.log_loss, counts.calibration, counts.label_rate) == pytest.approx(expected)
    assert store.stats().clock <= START + 61


def test_store_over_http_is_refused(request, stack):
    store = Places("http", request, stack)(**LOOP)
    with pytest.raises(InputError, match="not learned over HTTP"):
        FeedbackSource(store, Featurizer(store.spec), None, threading.Event())
