import html
import json
import re
from pathlib import Path

import polars as pl
import pytest

from fidstore.featurizer import Spec

TTLS = ["clicks.csv", "--label", "click", "--time", "timestamp", "--model", "lr", "--ttls"]
HASH = ["--modes", "hash", "--budgets", "4KB", "--model", "lr", "--json"]


def compared(fidstore, *arguments):
    return json.loads(fidstore("compare", *arguments).out)


def runs_in(report):
    return json.loads(re.search('id="runs">(.*?)</script>', Path(report).read_text(), re.DOTALL)[1])


def test_bytes_columns_are_the_end_and_the_peak_of_the_chart(fidstore, clicks):
    # The last examples come after a long pause, so the table ends far below its peak.
    pause = 3600 * (pl.int_range(pl.len()) >= 2816)
    clicks.with_columns(pl.col("timestamp") + pause).write_csv("clicks.csv")
    result = compared(fidstore, *TTLS, "10m,never", "--json", "--report", "report.html")
    for outcome, run in zip(result["outcomes"], runs_in("report.html"), strict=True):
        sizes = [point["bytes"] for point in run["curve"]]
        assert (run["curve"][-1]["rows"], outcome["bytes"], outcome["peak_bytes"]) == (3000, sizes[-1], max(sizes))
    short, never = result["outcomes"]
    assert short["bytes"] < 0.7 * short["peak_bytes"]

    Path("spec.toml").write_text('ttl = "10m"\n' + re.sub(r"(?m)^ttl = .*", "", fidstore("init", *TTLS[:5]).out))
    fidstore("train", "clicks.csv", "--spec", "spec.toml", "--model", "lr")
    trained = json.loads(fidstore("inspect", "--json").out)
    assert (trained["rows"], trained["bytes"]) == (short["stored"], short["bytes"])
    assert never["stored"] > short["stored"]


def test_adding_a_worse_candidate_leaves_the_recommendation(fidstore, clicks):
    arguments = ["clicks.csv", "--label", "click", "--model", "lr", "--json", "--min-counts"]
    few = compared(fidstore, *arguments, "1,3,20")
    more = compared(fidstore, *arguments, "1,3,20,5000")
    losses = [outcome["scores"]["all"]["log_loss"] for outcome in more["outcomes"]]
    assert losses[-1] > max(losses[:-1])
    assert more["recommended"] == few["recommended"]


def test_output_and_report_answer_the_three_questions(fidstore, clicks):
    Path("clicks.csv").rename("2024.01.clicks.csv")
    arguments = ["2024.01.clicks.csv", "--label", "click", "--modes", "hash,tiered", "--budgets", "1KB,8KB"]
    out = fidstore("compare", *arguments, "--model", "lr", "--report", "report.html").out
    page = html.unescape(Path("report.html").read_text())
    assert "<title>Comparison: 2024.01.clicks.csv</title>" in page
    mode, budget = re.search(r"Recommended: (\w+), with budget = (\d+)\.", out).groups()
    assert f"{mode}, budget {int(budget):,}  <- pick" in out
    assert f"{mode}, budget {int(budget):,} <mark>pick</mark>" in page
    for text in (out, page):
        for words in ("within 0.2% of the lowest", "Learning", "at its peak", "full (reference)", "Guessing scores"):
            assert words in " ".join(text.split())

    losses = {(run["family"], run["title"].split()[-1]): run["log_loss"] for run in runs_in("report.html")}
    best_small = min(["hash", "tiered"], key=lambda mode: losses[mode, "1,000"])
    by_budget = out.split("The pick for each budget")[1].splitlines()[2:4]
    assert [line.split()[0] for line in by_budget] == ["1,000", "8,000"]
    assert f"{best_small}, budget 1,000" in by_budget[0]


def test_shuffled_labels_are_said_to_leave_the_pick_to_chance(fidstore, clicks):
    clicks.with_columns(pl.col("click").shuffle(seed=0)).write_csv("clicks.csv")
    out = " ".join(fidstore("compare", *TTLS, "1m,never").out.split())
    assert "No better than the base rate" in out
    assert "may be chance" in out


def test_curves_are_means_over_the_seeds(fidstore, clicks):
    for seeds in (1, 2):
        fidstore("compare", *TTLS[:3], "--min-counts", "1", "--seeds", seeds, "--report", f"{seeds}.html")
    (one,), (two,) = runs_in("1.html"), runs_in("2.html")
    assert one["calibration"] != two["calibration"]
    first, last = two["curve"]
    assert (first["rows"] * first["log_loss"] + (3000 - first["rows"]) * last["log_loss"]) / 3000 == pytest.approx(
        two["log_loss"]
    )


def test_log_out_of_time_order_is_learned_as_train_learns_it(fidstore, clicks):
    clicks.sort("click", descending=True).write_csv("clicks.csv")
    trained = json.loads(fidstore("train", *TTLS[:-1], "--json").out)
    outcome = compared(fidstore, *TTLS[:-1], "--min-counts", "1", "--json")["recommended"]
    assert outcome["scores"]["all"]["log_loss"] == pytest.approx(trained["log_loss"])
    assert "sorted first" in " ".join(fidstore("compare", *TTLS, "never").out.split())


def test_folder_in_another_dialect_is_read_like_the_plain_file(fidstore, clicks):
    Path("parts").mkdir()
    worded = clicks.with_columns(pl.col("click").replace_strict({1: "acheté", 0: "vu"}))
    for number, part in zip((2, 10), worded.iter_slices(1536), strict=True):
        Path(f"parts/part-{number}.txt").write_text(part.write_csv(separator="^"), encoding="cp1252")
    dialect = ["parts", "--label", "click", "--separator", "^", "--encoding", "cp1252", "--positive", "acheté"]
    plain = ["clicks.csv", "--label", "click"]
    assert compared(fidstore, *dialect, *HASH) == compared(fidstore, *plain, *HASH)
    specs = [Spec.loads(fidstore("widths", *each, "--budget", "85%").out) for each in (dialect, plain)]
    assert specs[0].slots == specs[1].slots
    assert (specs[0].separator, specs[0].targets[0].positive) == ("^", ("acheté",))


def test_outcome_that_poses_as_a_feature_stops_until_it_is_kept(fidstore, clicks):
    clicks.with_columns(dwell=pl.col("click") * (30 + pl.col("price"))).write_csv("clicks.csv")
    for command, options in {"compare": HASH, "widths": ["--budget", "85%"]}.items():
        arguments = [command, "clicks.csv", "--label", "click", *options]
        assert "dwell" in fidstore(*arguments, fails=True).err
        assert fidstore(*arguments, "--keep", "dwell").out


def test_bad_rows_are_skipped_only_on_request_and_counted(fidstore, clicks):
    with Path("clicks.csv").open("a") as file:
        file.write("maybe,1700000300,u1,i1,c1,phone,1.5\n")
    Path("spec.toml").write_text('label = "click"\n[slots]\nuser_id = { id = 1 }')
    arguments = ["clicks.csv", "--spec", "spec.toml", *HASH]
    assert "row 3001" in fidstore("compare", *arguments, fails=True).err
    result = compared(fidstore, *arguments, "--skip-bad-rows")
    assert (result["skipped"], result["recommended"]["scores"]["all"]["rows"]) == (1, 3000)


@pytest.fixture
def two_tasks(clicks):
    """The number `seconds` follows the device, and every third example lacks it."""
    seconds = pl.col("device").replace_strict({"phone": 100.0, "desktop": 130.0, "tablet": 160.0})
    noisy = seconds + pl.int_range(pl.len()) % 7
    clicks.with_columns(seconds=pl.when(pl.int_range(pl.len()) % 3 > 0).then(noisy)).write_csv("clicks.csv")
    return ["clicks.csv", "--label", "seconds,click", "--keep", "device"]


def test_first_task_decides_by_its_rmse_unless_another_is_named(fidstore, two_tasks):
    arguments = [*two_tasks, "--model", "lr", "--min-counts", "1,5000"]
    result = compared(fidstore, *arguments, "--json", "--report", "report.html")
    pick = result["recommended"]
    assert (result["task"], pick["title"]) == ("seconds", "min_count 1")
    assert [pick["tasks"][task]["rows"] for task in ("seconds", "click")] == [2000, 3000]
    assert sum(pick["scores"][kind]["rows"] for kind in ("new", "rare", "frequent")) == 2000
    assert pick["scores"]["all"]["rmse"] < 0.8 * pick["scores"]["all"]["base_rmse"]
    assert "RMSE against bytes" in Path("report.html").read_text()

    out = " ".join(fidstore("compare", *arguments, "--task", "click").out.split())
    assert 'The task "click" decides' in out
    assert "whose log-loss is within" in out
    assert 'Did you mean "click"' in fidstore("compare", *arguments, "--task", "clik", fails=True).err


@pytest.mark.parametrize("method", ["popularity", "search"])
def test_widths_fit_several_tasks_and_say_what_they_save(fidstore, two_tasks, method):
    ran = fidstore("widths", *two_tasks, "--budget", "80%", "--method", method)
    Path("narrow.toml").write_text(ran.out)
    fidstore("train", "clicks.csv", "--spec", "narrow.toml", "--model", "lr")
    size = json.loads(fidstore("inspect", "--json").out)["bytes"]
    assert f"the table takes {size:,} bytes" in ran.err
    assert "Rule:" in ran.err


def test_modes_that_do_not_fit_a_small_log_are_named_or_refused(fidstore, clicks):
    clicks.head(300).select("click", "device").write_csv("small.csv")
    arguments = ["compare", "small.csv", "--label", "click", "--model", "lr"]
    out = " ".join(fidstore(*arguments).out.split())
    assert re.search(r"Left out at a budget of \d+ bytes: hash, .*tiered", out)
    assert "semantic was left out" in out
    assert "Recommended: full" in out
    for asked in (["--modes", "hash"], ["--budgets", "10"]):
        assert "too small" in fidstore(*arguments, *asked, fails=True).err
