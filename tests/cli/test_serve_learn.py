"""`fidstore serve --learn`, as real processes."""

import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import httpx2
import numpy as np
import pytest

from fidstore.cli import supervisor
from fidstore.featurizer import fid
from fidstore.store import open_store

from ..servers import FIDSTORE, environment, free_port, running, served, wait_until

# Under event time no delay of this machine's can make a click late.
SPEC = """
label = "click"
time = "at"
join_window = "20s"
counts = true
half_lives = [1000000000000]
[slots]
item = { id = 1 }
"""
PAGES = 120
ROWS = 5
CLICK_DELAY = 5


def processes():
    """Return the parent and the command line of each living process."""
    lines = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True).splitlines()
    fields = (line.split(None, 3) for line in lines)
    return {int(pid): (int(parent), command) for pid, parent, state, command in fields if state[0] != "Z"}


def children(service, word):
    return {pid: command for pid, (parent, command) in processes().items() if parent == service.pid and word in command}


def test_every_example_is_learned_once_with_its_label_through_crashes(start_redis, stack):
    redis = start_redis("--appendonly", "yes", "--appendfsync", "always", "--requirepass", "s3cret", password="s3cret")
    url = redis.url.replace("//", "//:s3cret@")
    port = free_port()
    Path("spec.toml").write_text(SPEC)
    command = [*FIDSTORE, "serve", "--spec", "spec.toml", "--port", port, "--workers", 2, "--learn", "--model", "lr"]
    log = stack.enter_context(Path("log").open("w"))  # noqa: SIM115
    service = stack.enter_context(running(command, environment(FIDSTORE_STORE=url), stderr=log))
    http = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False))

    def call(path, **body):
        """Send it until it is confirmed, as a careful caller does."""

        def attempt():
            try:
                reply = http.post(path, json=body) if body else http.get(path)
            except httpx2.TransportError:
                return None
            assert reply.status_code in (200, 503), reply.text
            return reply.status_code == 200 and reply.json().get("recorded", True) and reply.json()

        return wait_until(attempt, 120)

    def kill_workers():
        for pid in children(service, "spawn_main"):
            os.kill(pid, signal.SIGKILL)

    def kill_learner():
        ((pid, learner_command),) = children(service, "--feedback").items()
        assert "s3cret" not in learner_command
        os.kill(pid, signal.SIGKILL)

    def restart_redis():
        redis.kill()
        redis.start()

    clicks = np.random.default_rng(0).random((PAGES, ROWS)) < 0.3
    crashes = {40: kill_workers, 65: restart_redis, 90: kill_learner}
    threads = []
    for page in range(PAGES + CLICK_DELAY):
        if page in crashes:  # each comes while the learner is at work, and while requests are being sent
            wait_until(lambda page=page: call("/v1/learning")["learned"] >= ROWS * (page - 30), 120)
            threads.append(threading.Timer(0.02, crashes[page]))
            threads[-1].start()
        for _ in range(2):
            if page < PAGES:
                rows = [{"item": f"{page}.{row}"} for row in range(ROWS)]
                call("/v1/predict", id=f"page {page}", rows=rows, context={"at": 1000 + page})
            if page >= CLICK_DELAY:
                for row in np.flatnonzero(clicks[page - CLICK_DELAY]).tolist():
                    assert call("/v1/feedback", id=f"page {page - CLICK_DELAY}", row=row)["status"] != "late"
    for thread in threads:
        thread.join()
    for number in range(3):  # these close the other windows
        call("/v1/impressions", id=f"later {number}", rows=[{"item": "later", "at": 2000}])

    learning = wait_until(lambda: (found := call("/v1/learning"))["learned"] >= clicks.size and found, 120)
    counts = {name: learning[name] for name in ("waiting", "backlog", "learned", "positives", "late", "skipped")}
    assert list(counts.values()) == [3, 0, clicks.size, clicks.sum(), 0, 0], counts
    with open_store(url) as store:
        fids = [fid(1, f"{page}.{row}") for page in range(PAGES) for row in range(ROWS)]
        shows_and_clicks = store.lookup(fids, counts=True)[1][:, :, 0]
    np.testing.assert_allclose(shows_and_clicks, np.stack([np.ones(clicks.size), clicks.ravel()], axis=1), atol=1e-3)

    (learner,) = children(service, "--feedback")
    service.kill()
    wait_until(lambda: learner not in processes())
    assert "ended with status -9" in Path("log").read_text()
    assert "s3cret" not in Path("log").read_text()


def test_worker_that_dies_during_its_health_check_is_replaced_at_once():
    with served("--columns", "a", "--workers", "2") as (_, service):
        wait_until(lambda: len(children(service, "spawn_main")) == 2, 120)
        first = children(service, "spawn_main").keys()
        os.kill(min(first), signal.SIGSTOP)
        time.sleep(2)  # by now the parent waits for an answer, and would do so for two minutes
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: len(children(service, "spawn_main").keys() - first) == 2, 60)


def test_learner_that_keeps_failing_is_started_less_and_less_often(monkeypatch):
    monkeypatch.setattr(supervisor, "_FIRST_PAUSE_SECONDS", 0.01)
    lines = []
    with supervisor.supervised_learner("data", "name", ["--no-such-option"], lines.append):
        wait_until(lambda: "0.04 s" in "".join(lines), 120)
    assert re.findall(r"starts again in (\S+) s", " ".join(lines))[:3] == ["0.01", "0.02", "0.04"]
    assert any("--no-such-option" in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--columns a --learn", "join_window"),
        ("--spec spec.toml --learn --store memory://", "another process"),
        ("--spec spec.toml --snapshots kept", "with --learn"),
        ("--spec spec.toml --learn --model deep", 'Did you mean "deepfm"'),
    ],
)
def test_learner_that_cannot_work_is_refused_before_anything_is_stored(fidstore, arguments, message):
    Path("spec.toml").write_text(SPEC)
    assert message in fidstore("serve", "--port", 0, *arguments.split(), fails=True).err
    assert not Path("fidstore-data").exists()
