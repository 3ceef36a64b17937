"""What `fidstore train` says of its run, in the terminal and in its report."""

import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from .runs import interrupted_after, train

OPTIONS = ("--label", "click", "--model", "lr", "--batch-size", 256, "--report", "report.html")


def write_log(path, count, rate=0.3, shuffled=False):
    """Even items are clicked four times as often as odd ones. An example comes every minute, from a new user."""
    random = np.random.default_rng(1)
    items = random.integers(20, size=count)
    clicks = (random.random(count) < rate * np.where(items % 2, 0.4, 1.6)).astype(int)
    rows = {"item": [f"i{item}" for item in items], "click": random.permutation(clicks) if shuffled else clicks}
    pl.DataFrame(rows).write_csv(path)
    return pl.DataFrame(rows)


def report():
    """Return the report's visible text, and the curve in its data."""
    page = Path("report.html").read_text()
    (run,) = json.loads(re.search(r'<script[^>]* id="runs"[^>]*>(.*?)</script>', page, re.S)[1])
    text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.S)
    return " ".join(html.unescape(text).split()), run["curve"]


def test_report_reaches_the_last_example_and_keeps_the_files_whole_name(fidstore):
    write_log("log.2024.06.csv", 6000)
    result = train(fidstore, "log.2024.06.csv", *OPTIONS)
    text, curve = report()
    assert (curve[-1]["rows"], curve[-1]["stored"]) == (6000, result["stored_rows"])
    assert "Training: log.2024.06.csv" in text
    assert result["tasks"]["click"]["verdict"]["text"].startswith("Learning:")
    for words in (result["tasks"]["click"]["verdict"]["text"], "whole stream", "What does it cost?", "I pick?"):
        assert words in text


def test_model_trained_on_shuffled_labels_is_called_no_better_than_the_base_rate(fidstore):
    write_log("log.csv", 6000, shuffled=True)
    assert "No better than the base rate" in fidstore("train", "log.csv", *OPTIONS).out
    assert "No better than the base rate" in report()[0]


def test_short_report_has_one_auc(fidstore):
    write_log("log.csv", 50)
    result = train(fidstore, "log.csv", *OPTIONS, "--batch-size", 5)
    text, curve = report()
    assert [point["auc"] for point in curve] == [result["auc"]]
    assert set(re.findall(r"AUC (\d\.\d+)", text)) == {f"{result['auc']:.4f}"}


def test_rows_past_their_ttl_are_not_counted(fidstore):
    position = pl.int_range(6000)
    write_log("log.csv", 6000).with_columns(user=position, at=1_700_000_000 + 100 * position).write_csv("log.csv")
    Path("spec.toml").write_text('label = "click"\ntime = "at"\nttl = "99950s"\n[slots]\nuser = { id = 1 }')
    result = train(fidstore, "log.csv", "--spec", "spec.toml", *OPTIONS[2:])
    # Each user comes once, so about the last 1,000 are alive. A batch's rows are all stamped with its newest time.
    sizes = [point["stored"] for point in report()[1]]
    assert sizes[-1] == result["stored_rows"]
    assert all(1000 <= size <= 1256 for size in sizes)
    assert train(fidstore, "log.csv", "--spec", "spec.toml", *OPTIONS[2:], "--store", "memory://")["rows"] == 6000
    assert [point["stored"] for point in report()[1]] == sizes


def test_part_of_a_log_is_not_called_the_whole_stream(fidstore):
    write_log("log.csv", 3000)
    with interrupted_after(4):
        first = fidstore("train", "log.csv", *OPTIONS, fails=True).out + report()[0]
    second = fidstore("train", "log.csv", *OPTIONS).out + report()[0]
    assert first.count("The run was interrupted") == second.count("Earlier runs had learned 1,024") == 2
    assert "whole stream" not in first + second
    assert report()[1][-1]["rows"] == 3000


def test_report_on_a_finished_log_shows_the_stored_model(fidstore):
    write_log("log.csv", 3000)
    verdict = train(fidstore, "log.csv", *OPTIONS)["tasks"]["click"]["verdict"]["text"]
    _, curve = report()
    Path("report.html").unlink()
    assert "Wrote report.html" in fidstore("train", "log.csv", *OPTIONS).err
    assert report()[1] == curve
    assert "learned nothing new" in report()[0]
    assert verdict in report()[0]


def test_scores_of_examples_learned_again_are_not_vouched_for(fidstore):
    write_log("log.csv", 3000)
    assert not train(fidstore, "log.csv", *OPTIONS, "--again")["relearned"]  # the store was empty
    out = fidstore("train", "log.csv", *OPTIONS, "--again").out
    for text in (out, report()[0]):
        assert "The model has seen their labels" in text
        assert "Learning:" not in text
    assert [point["relearned"] for point in report()[1]] == [False, False, True, True]


@pytest.mark.parametrize("rate", [0.005, 0.02])
def test_guess_before_any_label_does_not_spoil_a_rare_labels_scores(fidstore, rate):
    rows = write_log("rare.csv", 5000, rate, shuffled=True)
    result = train(fidstore, "rare.csv", "--label", "click", "--store", "memory://", "--predictions", "p.txt")
    assert (result["rows"], result["guessed_rows"]) == (5000, 256)
    assert result["calibration"] == pytest.approx(np.loadtxt("p.txt")[256:].sum() / rows["click"][256:].sum())
    assert result["calibration"] == pytest.approx(1, abs=0.35)
    assert result["normalised_entropy"] < 1.06
