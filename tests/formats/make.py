"""Write the fixtures of a new format: `python -m tests.formats.make`. Those of a released format are never changed.

It needs the redis-server of Redis 7.0, the oldest that is supported.
"""

import json
import shutil
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import polars as pl

from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.sources import Reports, StoredProgress
from fidstore.ctr.sources.feedback import FeedbackSource
from fidstore.featurizer import Featurizer, Spec
from fidstore.simulation import ClickStream
from fidstore.store import export_store, open_store
from fidstore.store.backends.redis.keys import head_key
from fidstore.store.schema.document import FORMAT

from ..servers import RedisProcess, free_port, wait_until

SPEC = """
name = "kept"
label = "click"
time = "timestamp"
dim = 4
ttl = "1h"
half_lives = [100, 1000]
join_window = "1s"

[slots]
user_id = { id = 1, min_count = 2, counts = true }
item_id = { id = 2, dtype = "float16" }
category = { id = 3, mode = "hash", budget = "1KB" }
price = { id = 4, type = "number", encoder = "autodis", dense = true }
cost = { id = 5, column = "price", type = "number", mode = "qr", budget = "1KB" }
pair = { id = 6, cross = ["user_id", "category"], mode = "binary", budget = "1KB" }
decoded = { id = 7, column = "item_id", mode = "dhe", budget = "2KB" }
hot = { id = 8, column = "user_id", mode = "tiered", budget = "1KB" }
meant = { id = 9, column = "item_id", mode = "semantic", budget = "2KB", companions = ["category"] }
"""


def observe(store, rows):
    """Return what the rows read and are predicted as; and what they read once they have been learned from."""
    batch = Featurizer(store.spec)(rows)
    vectors, counts = store.lookup(batch, counts=True)
    seen = {"fids": batch.fids, "vectors": vectors, "counts": counts, "predicted": Predictor(store)(rows).probabilities}
    store.update(batch, vectors + 0.25)
    return seen | {"learned": store.lookup(batch)}


def closed_impressions(store):
    """Return the FIDs and labels that a learner would next take from the impression log."""
    source = FeedbackSource(store, Featurizer(store.spec), Reports(print, None, print), threading.Event())
    source.resume(StoredProgress.read(store))
    batch = next(source.batches(lambda: 256)).batch
    return {"fids": batch.fids.tolist(), "labels": batch.labels.tolist()}


def cluster_layout(store, fids):
    homes = store.schema.router.shards_of_fids(fids, 12).tolist()
    return {"homes": homes, "heads": [head_key(store.spec.name, shard, 12) for shard in range(12)]}


def _fill(url, rows):
    """Leave compacted rows, a log, a changed ttl, a model and impressions."""
    with open_store(url, Spec.loads(SPEC)) as store, PublishingTrainer(store) as trainer:
        for number, part in enumerate(rows.iter_slices(128)):
            trainer.learn(part)
            if number == 3:
                store.apply(Spec.loads(SPEC.replace('"1h"', '"2h"')))
                store.compact()
        for number in range(6):
            store.impression_log.record(f"page {number}", Featurizer(store.spec)(rows.slice(number * 128, 3)))
            store.impression_log.feedback(f"page {number}", number % 3)


def _save_a_cluster(path, rows):
    """One node serves all hash slots, so that one dump holds every shard."""
    options = ["--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--cluster-announce-ip", "127.0.0.1"]
    with tempfile.TemporaryDirectory() as scratch, closing(RedisProcess(scratch, *options)) as redis:
        redis.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: redis.client.cluster("info")["cluster_state"] == "ok")
        _fill(f"redis+cluster://127.0.0.1:{redis.port}?shards=6", rows)
        redis.client.save()
        shutil.copy(Path(scratch, "dump.rdb"), path)


def main():
    (folder := Path(__file__).parent / str(FORMAT)).mkdir()
    clicks = pl.concat(ClickStream(users=150, items=40).chunks(780))
    learned, asked = clicks[:768], clicks[768:].drop("probability").to_dicts()
    _fill(folder / "folder", learned)
    _save_a_cluster(folder / "cluster.rdb", learned)
    with tempfile.TemporaryDirectory() as scratch, closing(RedisProcess(scratch)) as redis:
        assert redis.client.info()["redis_version"].startswith("7.0."), "Older servers cannot load a newer one's dump."
        _fill(redis.url, learned)
        redis.client.save()
        shutil.copy(Path(scratch, "dump.rdb"), folder)
        with open_store(redis.url) as store:
            export_store(store, folder / "export.parquet")
            facts = {"rows": asked, "stored": len(store), "impressions": closed_impressions(store)}
            seen = observe(store, asked)
            facts |= {"cluster": cluster_layout(store, seen["fids"]), "seen": {k: v.tolist() for k, v in seen.items()}}
    (folder / "expected.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main()
