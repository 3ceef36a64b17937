import numpy as np
import pytest

from fidstore.common.auc import auc
from fidstore.featurizer import Spec
from fidstore.featurizer.inference.infer import DoubtfulSpec, infer_file
from fidstore.featurizer.inference.roles import Roles

from . import logs

ROWS = 3000
VIDEO_OUTCOMES = {
    *("is_click", "is_like", "is_follow", "is_hate", "long_view"),
    *("play_time_ms", "profile_stay_time", "is_profile_enter"),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def named(columns, label="click", **options):
    """Return the columns that inference stops for."""
    try:
        logs.infer(columns, label, **options)
    except DoubtfulSpec as doubt:
        return {column for column in columns if f'\n  "{column}": ' in str(doubt)}
    return set()


@pytest.mark.parametrize(
    "outcome",
    [
        lambda click, random: np.where(click, "paid", "seen"),
        lambda click, random: 1 - click,
        lambda click, random: click * (random.random(ROWS) < 0.1),
        lambda click, random: click * random.random(ROWS),
        lambda click, random: np.where(click, [f"order-{row}" for row in range(ROWS)], ""),
        lambda click, random: np.where(click, random.integers(4, 6, ROWS), random.integers(1, 4, ROWS)),
        lambda click, random: np.where(click & (random.random(ROWS) < 0.7), 7000, 0) + random.integers(7000, size=ROWS),
        lambda click, random: click | (random.random(ROWS) < 0.3),
        lambda click, random: np.where((click == 0) & (random.random(ROWS) < 0.3), random.random(ROWS), None),
    ],
)
def test_outcome_is_found_whatever_its_name(outcome, random):
    click = (random.random(ROWS) < 0.3).astype(int)
    assert named({"click": click, "user": random.integers(50, size=ROWS), "x": outcome(click, random)}) == {"x"}


def test_outcomes_of_one_click_are_found_from_each_other(random):
    first = (random.random(ROWS) < 0.4).astype(int)
    label, other = (first * (random.random(ROWS) < 0.2) for _ in range(2))
    assert named({"a": first, "b": label, "c": other, "d": random.integers(2, size=ROWS)}, "b") == {"a", "c"}


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("is_click", {}),
        ("is_like", {}),
        ("long_view", {}),
        ("is_click,is_like", {}),
        ("play_time_ms", {"loss": ["mse"]}),
        ("play_time_ms", {"positive": [">=10000"]}),
    ],
)
def test_all_other_outcomes_of_a_video_log_are_named(label, options, random):
    assert named(logs.short_videos(random), label, **options) == VIDEO_OUTCOMES - set(label.split(","))


def test_ignoring_keeping_or_predicting_an_outcome_settles_it(random):
    log = logs.short_videos(random)
    others = sorted(VIDEO_OUTCOMES - {"is_click", "is_like", "long_view"})
    spec = logs.infer(log, "is_click,is_like", ignore=others, keep=["long_view"])
    assert {feature.column for feature in spec.features} == set(log) - VIDEO_OUTCOMES | {"long_view"}


def test_spec_that_comes_with_the_refusal_lacks_the_outcomes(random):
    log = logs.short_videos(random)
    with pytest.raises(DoubtfulSpec, match=r"--ignore is_like,is_follow,.* --keep") as caught:
        logs.infer(log, "is_click")
    assert {feature.column for feature in Spec.loads(caught.value.spec_text).features} == set(log) - VIDEO_OUTCOMES


def test_sample_too_small_to_tell_is_judged_by_names_alone():
    columns = {"click": [1, 0] * 10, "colour": ["red", "blue"] * 10, "view": ["list", "grid"] * 10}
    assert named(columns | {"like": [0] * 20, "watch_ms": range(20)}) == {"like", "watch_ms"}


@pytest.mark.parametrize("seed", range(3))
def test_app_that_nearly_settles_the_install_is_a_feature(seed):
    log = logs.app_installs(np.random.default_rng(seed))
    installed = log["is_attributed"]
    rates = np.bincount(log["app"], installed) / np.maximum(np.bincount(log["app"]), 1)
    assert auc(rates[log["app"]], installed, 1 - installed) > 0.95
    log["attributed_time"] = np.where(installed, "2017-11-07 08:17:19", "")
    assert named(log, "is_attributed") == {"attributed_time"}


@pytest.mark.parametrize("rows", [40, 120, 400, 4000])
@pytest.mark.parametrize(
    ("make", "label", "options"),
    [
        (logs.census, "income", {"positive": [">50K"]}),
        (logs.bank_calls, "y", {}),
        (logs.passengers, "Survived", {}),
        (logs.app_installs, "is_attributed", {}),
    ],
)
def test_honest_columns_pass(make, label, options, rows):
    for seed in range(5):
        assert named(make(np.random.default_rng(seed), rows), label, **options) == set()


def test_position_score_and_history_pass_however_strong(random):
    position = random.integers(10, size=ROWS)
    log_odds = np.where(position < 5, random.normal(0, 6, ROWS), -20)
    click = logs.draw(random, log_odds)
    columns = {"click": click, "position": position, "above_fold_slot": position < 5, "ranker_score": log_odds}
    assert named(columns | {"clicked_before": click * (random.random(ROWS) < 0.2)}) == set()


@pytest.mark.parametrize("strength", [1, 2, 4])
def test_strong_number_passes_whatever_its_name(strength, random):
    x = random.normal(size=ROWS)
    assert named({"click": logs.draw(random, strength * x), "x": x}) == set()
    assert named({"price": strength * x + random.normal(size=ROWS), "x": x}, "price", loss=["mse"]) == set()


def test_real_video_log_names_its_three_other_outcomes(real_data):
    outcomes = ["is_click", "is_like", "long_view", "log_watch_seconds"]
    for label in outcomes:
        roles = Roles(label, loss=["mse"] if label == "log_watch_seconds" else [])
        with pytest.raises(DoubtfulSpec, match=f"--ignore {','.join(each for each in outcomes if each != label)}\\. "):
            infer_file(real_data / "kuairand.csv.gz", roles, "test")
    spec = Spec.loads(infer_file(real_data / "kuairand.csv.gz", Roles(",".join(outcomes)), "test"))
    assert [target.loss for target in spec.targets] == ["bce", "bce", "bce", "mse"]
