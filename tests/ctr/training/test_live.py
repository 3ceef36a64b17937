import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.sources import MarkedBatch, Reports, Source
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.ctr.training import publisher, snapshots
from fidstore.ctr.training.live import LiveLearner, NeedsNewTrainer, Surroundings
from fidstore.ctr.training.pause import Pause, give_order, write_pause
from fidstore.ctr.training.snapshots import Snapshots
from fidstore.ctr.training.status import read_status
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import Mark, VersionConflict, export_store, import_store, open_store

SPEC = Spec.from_dict({"name": "ads", "label": "click", "slots": {"item": {"id": 1}}})
GOOD = 8192


def clicks(count, rate, seed=0):
    """Even items are clicked four times as often as odd ones."""
    random = np.random.default_rng(seed)
    items = random.integers(20, size=count)
    chances = np.asarray(rate) * np.where(items % 2, 0.4, 1.6)
    return pl.DataFrame({"item": items, "click": (random.random(count) < chances).astype(np.int64)})


def spoiled(rate, labels, count=2560):
    return pl.concat([clicks(GOOD, rate), clicks(count, rate, 1).with_columns(click=labels), clicks(4096, rate, 2)])


ZEROS = pl.col("click") * 0


class Replay(Source):
    """A mark's sequence is the number of examples so far."""

    replays_after_rollback = True

    def __init__(self, rows, spec=SPEC):
        self.examples = Featurizer(spec, outcomes="required")(rows)

    def resume(self, progress):
        self.position = progress.marks[-1].sequence if progress.marks else 0
        return {}

    def batches(self, next_size):
        while len(batch := self.examples[self.position : self.position + next_size()]):
            self.position += len(batch)
            yield MarkedBatch(batch, Mark("replay", self.position))

    def learned(self, predictions):
        pass


def run(store, rows, size=256, **options):
    """Learn until the rows end or the learner pauses, and return how many were learned."""
    stop = threading.Event()
    stop.set()
    learned = []
    while True:
        try:
            with PublishingTrainer(store, model="lr") as trainer:
                learner = LiveLearner(trainer, Replay(rows, store.spec), Surroundings(stop, print, **options))
                for examples in learner.learn(lambda: size):
                    learned.append(examples)
        except NeedsNewTrainer:
            continue
        return sum(learned)


@pytest.fixture
def store(stack):
    return stack.enter_context(open_store("memory://", SPEC))


@pytest.mark.parametrize("size", [32, 256, 4096])
@pytest.mark.parametrize(
    ("rate", "labels"), [(0.08, ZEROS), (0.08, ZEROS + 1), (0.08, 1 - pl.col("click")), (0.5, 1 - pl.col("click"))]
)
def test_bad_labels_pause_learning_and_the_good_model_stays(store, rate, labels, size):
    learned = run(store, spoiled(rate, labels), size)
    assert GOOD <= learned < GOOD + 800
    assert "labels in a row" in read_status(store).pause_reason
    network, _ = Predictor(store).newest()
    assert GOOD <= network.base_rate.rows <= GOOD + 256
    assert store.stats().mark.sequence == learned


def test_pause_outlasts_a_restart_and_resume_learns_every_example(store):
    rows = spoiled(0.08, ZEROS)
    learned = run(store, rows)
    assert run(store, rows) == 0
    give_order(store, "resume")
    assert learned + run(store, rows) == len(rows)
    assert not read_status(store).paused


@pytest.mark.parametrize(("rate", "labels"), [(0.08, ZEROS), (0.5, 1 - pl.col("click"))])
def test_skip_passes_over_the_bad_stretch_only(store, rate, labels):
    rows = spoiled(rate, labels)
    run(store, rows)
    give_order(store, "skip")
    assert 4096 - 256 <= run(store, rows) <= 4096
    assert (read_status(store).paused, store.stats().mark.sequence) == (False, len(rows))


def test_skip_all_passes_over_the_backlog(store):
    rows = spoiled(0.08, ZEROS)[:-10]
    run(store, rows)
    give_order(store, "skip all")
    assert run(store, rows) == 0
    assert run(store, pl.concat([rows, clicks(300, 0.08)])) == 300


def test_skip_all_under_event_time_ends_with_the_impressions_that_were_closed_at_the_order(memory_store):
    store = memory_store({"item": {"id": 1}}, label="click", time="at", join_window="10s")
    featurizer = Featurizer(store.spec)

    def show(at, pages):
        for page in range(pages):
            store.impression_log.record(f"{at} {page}", featurizer([{"item": page, "at": at}] * 3))

    show(1000, 10)
    show(9000, 7)
    write_pause(store, Pause(reason="For a test."), 0)
    give_order(store, "skip all")
    show(90_000, 3)
    stop = threading.Event()
    with PublishingTrainer(store, model="lr") as trainer:
        source = FeedbackSource(store, featurizer, Reports(len, None, print), stop)
        for _ in LiveLearner(trainer, source, Surroundings(stop, print)).learn(lambda: 24):
            stop.set()
    counts = store.impression_log.counts()
    assert (counts.skipped, counts.learned, counts.backlog) == (30, 21, 0)


@pytest.mark.parametrize(
    ("task", "labels"),
    [(None, None), ("like", pl.col("like") * 0), ("seconds", pl.col("seconds") * 0), ("seconds", -pl.col("seconds"))],
)
def test_guard_watches_every_task(memory_store, task, labels):
    store = memory_store({"item": {"id": 1}}, tasks={"click": {}, "like": {}, "seconds": {"loss": "mse"}})
    rows = clicks(GOOD + 3000, 0.3).with_columns(
        like=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col("click").shuffle(0)),
        seconds=5 + pl.col("item") + pl.col("click"),
    )
    if task is None:
        assert run(store, rows) == len(rows)
        return
    assert GOOD <= run(store, pl.concat([rows[:GOOD], rows[GOOD:].with_columns(labels.alias(task))])) < GOOD + 1300
    assert f'In the task "{task}"' in read_status(store).pause_reason


def test_usual_rate_is_known_from_the_model_that_was_trained_before(store):
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn(clicks(GOOD, 0.08))
    assert run(store, clicks(2500, 0.0)) < 800


@pytest.mark.parametrize(
    "rates",
    [
        0.1 * 2 ** np.sin(np.arange(30_000) / 1500),  # a cycle between half and twice the mean
        np.repeat([0.15, 0.05], 10_000),  # a sudden fall to a third
        np.repeat([3, 0.08], [3000, 10_000]),  # a joiner whose first window gives only clicks
        np.repeat([0, 0.3], [5000, 10_000]),  # feedback that is switched on late
    ],
)
def test_drift_and_an_odd_start_do_not_pause(store, rates):
    assert run(store, clicks(len(rates), rates)) == len(rates)


def test_guard_can_be_switched_off(store):
    rows = spoiled(0.08, ZEROS)
    assert run(store, rows, guards_labels=False) == len(rows)


@pytest.mark.parametrize(("order", "learned_again"), [("skip", 300), ("resume", 1300)])
def test_learner_that_starts_after_a_rollback_waits_for_an_order(stack, order, learned_again):
    store = stack.enter_context(open_store("folder", SPEC))
    rows = clicks(2300, 0.08)
    run(store, rows[:1000])
    export_store(store, "good.parquet")
    run(store, rows[:2000])
    import_store("good.parquet", "folder", replace=True).close()
    assert run(store, rows) == 0
    assert "rolled back" in read_status(store).pause_reason
    give_order(store, order)
    assert run(store, rows) == learned_again


def test_trainer_cannot_publish_over_a_restored_model(stack):
    store = stack.enter_context(open_store("folder", SPEC))
    trainer = PublishingTrainer(store, model="lr")
    trainer.learn(clicks(100, 0.3))
    export_store(store, "good.parquet")
    good = store.get_blob("model").data
    trainer.learn(clicks(100, 0.3))
    import_store("good.parquet", "folder", replace=True).close()
    with pytest.raises(VersionConflict, match="rolled back"):
        trainer.learn(clicks(100, 0.3))
    with pytest.raises(VersionConflict, match="rolled back"):
        trainer.close()
    assert store.get_blob("model").data == good


def test_new_model_is_published_only_when_it_has_learned_enough_or_ends(store, monkeypatch):
    monkeypatch.setattr(publisher, "NEW_MODEL_EXAMPLES", 1000)
    run(store, clicks(100, 0.3))
    with PublishingTrainer(store, model="lr", new=True) as trainer:
        trainer.learn(clicks(12, 0.3))
        assert store.get_blob("model").version == 1
        trainer.learn(clicks(1000, 0.3))
        assert store.get_blob("model").version == 2
    with PublishingTrainer(store, model="lr", new=True) as trainer:
        trainer.learn(clicks(12, 0.3))
    assert store.get_blob("model").version == 3


def test_snapshots_have_the_model_of_their_mark_and_only_old_ones_are_removed(store, monkeypatch):
    monkeypatch.setattr("fidstore.ctr.training.live._CHECK_SECONDS", 0)
    monkeypatch.setattr(snapshots, "_LONGEST_STALL_SECONDS", 60)
    folder = Path("kept")
    folder.mkdir()
    (folder / "ads-mine.parquet").touch()
    run(store, clicks(2560, 0.3), snapshots=Snapshots(store, folder, 0, print))
    (folder / "ads-mine.parquet").unlink()
    positions = []
    for path in sorted(folder.iterdir()):
        with import_store(path, "memory://") as copy:
            positions.append(copy.stats().mark.sequence)
            assert Predictor(copy).newest()[0].base_rate.rows == positions[-1]
    assert positions == list(range(1024, 2560, 256))
    assert not Snapshots(store, folder, 60, print).is_due
