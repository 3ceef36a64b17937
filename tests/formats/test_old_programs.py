"""A program that follows the manual of a released version keeps working."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx2
import polars as pl
import pytest

from fidstore.featurizer import Spec
from fidstore.simulation import ClickStream
from fidstore.store import open_store

from ..servers import running, served, start_ranks

MANUAL = (Path(__file__).parent / "manual-0.1.0.md").read_text()
PAGES = {
    page.partition("\n")[0]: re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL) for page in MANUAL.split("\n## ")[1:]
}


@pytest.mark.parametrize("page", [name for name in PAGES if not name.endswith(".py")])
def test_code_and_specs_of_the_old_manual_run(page):
    names = {}
    assert PAGES[page]
    for language, code in PAGES[page]:
        if language == "python":
            exec(code, names)
        else:
            open_store("memory://", Spec.loads(code)).close()


def saved(example):
    ((_, code),) = PAGES[f"examples/{example}"]
    Path(example).write_text(code)
    return example


def last_auc(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0
    return float(output.split()[-1])


def test_old_attention_example_learns():
    with running([sys.executable, saved("attention.py")], stdout=subprocess.PIPE) as process:
        assert last_auc(process) > 0.8


def test_old_distributed_example_learns(start_redis, stack):
    ranks = start_ranks(stack, [sys.executable, saved("distributed.py"), start_redis().url], 2, stdout=subprocess.PIPE)
    assert min(map(last_auc, ranks)) > 0.65


def test_commands_of_the_old_manual_run(fidstore):
    clicks = pl.concat(ClickStream(users=100, items=30).chunks(1500)).drop("probability")
    clicks.write_csv("clicks.csv")
    clicks.head(5).drop("click").write_csv("new.csv")

    def run(command):
        return fidstore(*shlex.split(command)).out

    run("train clicks.csv --label click --time timestamp --report report.html")
    assert Path("report.html").stat().st_size
    predicted = list(map(float, run("predict new.csv").split()))
    assert len(predicted) == 5
    run("export backup.parquet")
    run("import backup.parquet --store ./restored")
    assert list(map(float, run("predict new.csv --store ./restored").split())) == predicted
    with served() as (url, _):
        reply = httpx2.post(f"{url}/v1/predict", json={"rows": pl.read_csv("new.csv").to_dicts()}).json()
        assert reply["probabilities"] == pytest.approx(predicted, abs=1e-5)
        assert reply["model_version"] >= 1
        asked = {"rows": [{"item_id": 7}, {"item_id": 8}], "context": {"user_id": "ann"}}
        assert len(httpx2.post(f"{url}/v1/embeddings", json=asked).json()["embeddings"]["user_id"]) == 2
