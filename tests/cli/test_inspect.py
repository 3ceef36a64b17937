import json

import numpy as np
import pytest

from fidstore.featurizer import Featurizer, Spec
from fidstore.store import open_store
from fidstore.store.maintenance.sweep import Sweeper


def learn(spec, *batches):
    with open_store("fidstore-data", Spec.loads(spec)) as store:
        for rows in batches:
            batch = Featurizer(store.spec)(rows)
            store.update(batch, np.zeros((len(batch.fids), store.spec.width), np.float32))
        return store.stats()


def test_rows_past_their_ttl_are_not_counted_before_a_sweep(fidstore, monkeypatch):
    monkeypatch.setattr(Sweeper, "is_due", lambda *_: False)
    early = [{"user": f"u{number}", "t": 1_000_000} for number in range(9)]
    stored = learn('ttl = "1h"\ntime = "t"\n[slots.user]\nid = 1', early, [{"user": "late", "t": 1_010_000}])
    live = json.loads(fidstore("inspect", "--json").out)
    assert (stored.rows, live["rows"], live["bytes"]) == (10, 1, stored.bytes // 10)
    assert fidstore("inspect").out.splitlines()[1].split() == ["user", "1", "0", str(live["bytes"])]


def test_each_task_has_its_counts(fidstore):
    spec = 'counts = true\nhalf_lives = [1000000]\n[tasks.click]\n[tasks.seconds]\nloss = "mse"\n[slots.user]\nid = 1'
    name = "山田\u3000花子"
    rows = [{"user": name, "click": click, "seconds": seconds} for click, seconds in [(1, 30), (0, None), (0, 12)]]
    learn(spec, rows)
    (found,) = json.loads(fidstore("inspect", f"user={name}", "--json").out)
    assert list(found["task_counts"]) == ["click", "seconds"]
    assert np.ravel(list(found["task_counts"].values())) == pytest.approx([3, 1, 2, 42], abs=0.01)
    lines = [line for line in fidstore("inspect", f"user={name}").out.splitlines() if f'"{name}"' in line]
    assert [line.split()[-4:] for line in lines[1:]] == [["click", "1.0", "/", "3.0"], ["seconds", "42.0", "/", "2.0"]]
