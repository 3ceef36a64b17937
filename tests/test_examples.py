import subprocess
import sys

import pytest

from fidstore.featurizer import Featurizer, Spec
from fidstore.simulation import ClickStream
from fidstore.simulation.visitors import visitors_spec
from fidstore.store import open_store

from .servers import ROOT, running, start_ranks

EXAMPLES = ROOT / "examples"


def last_auc(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0
    return float(output.split()[-1])


def test_attention_over_a_history_learns():
    with running([sys.executable, EXAMPLES / "attention.py"], stdout=subprocess.PIPE) as process:
        assert last_auc(process) > 0.8


def test_distributed_trainers_lose_none_of_each_others_updates(shared_redis, stack):
    ranks = start_ranks(
        stack, [sys.executable, EXAMPLES / "distributed.py", shared_redis.url], 2, stdout=subprocess.PIPE
    )
    assert min(map(last_auc, ranks)) > 0.65
    with open_store(shared_redis.url, name="distributed") as store:
        devices = Featurizer(store.spec, slots=["device"])({"device": ["phone", "desktop", "tablet"]})
        shows, kept = store.lookup(devices, counts=True)[1][:, 0, -1].sum(), 0.5 ** (1 / store.spec.half_lives[-1])
        assert shows == pytest.approx((1 - kept ** (2 * 200 * 256)) / (1 - kept), abs=20)


def test_simulation_spec_is_the_streams_own():
    assert Spec.load(EXAMPLES / "simulation.toml") == ClickStream().spec()
    assert Spec.load(EXAMPLES / "visitors.toml") == visitors_spec()
