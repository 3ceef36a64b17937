import json
import signal
import subprocess
from pathlib import Path

from confluent_kafka import Producer

from fidstore.featurizer import Spec, fid
from fidstore.store import open_store

from ...ctr.sources.test_kafka import START, Topic
from ...servers import FIDSTORE, wait_until

SPEC = """
label = "y"
time = "t"
counts = true
half_lives = [1_000_000_000_000]
[slots]
n = { id = 1 }
"""
COUNT = 4000


def test_killed_trainer_learns_each_record_once_and_shows_no_secret(stack):
    topic = Topic(Producer({"test.mock.num.brokers": 2, "log_level": 0}))
    topic.send([{"n": n, "y": int(n % 5 == 0), "t": START + n - 300 * (n % 5 > 0)} for n in range(COUNT)])
    topic.send([{"n": n, "y": 0, "t": START + n + 1000} for n in range(COUNT, COUNT + 4)])  # these release the rest
    Path("spec.toml").write_text(SPEC)
    store = stack.enter_context(open_store("data?shards=2", Spec.loads(SPEC)))
    command = [*FIDSTORE, "train", f"{topic.url}?sasl.password=hunter2", "--spec", "spec.toml", "--store", "data"]
    command += ["--model", "lr", "--batch-size", "10", "--standby", "--json"]

    def run(until_rows, stop_signal):
        trainer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        stack.callback(trainer.kill)
        wait_until(lambda: trainer.poll() is not None or len(store) >= until_rows, seconds=120)
        trainer.send_signal(stop_signal)
        out, err = trainer.communicate(timeout=60)
        assert b"hunter2" not in out + err
        assert len(store) >= until_rows, err
        return out

    run(500, signal.SIGKILL)
    assert len(store) < COUNT
    assert json.loads(run(COUNT, signal.SIGTERM))["trimmed"] == 0
    _, counts = store.lookup([fid(1, str(n)) for n in range(COUNT)], counts=True)
    assert set(counts[:, 0, 0].round(2).tolist()) == {1}
