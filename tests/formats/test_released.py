"""What each released format stored opens with the same vectors and predictions, and what is newer is refused."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from redis import RedisCluster

from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.ctr.serving import published
from fidstore.featurizer import InputError
from fidstore.store import StoreError, export_store, import_store, open_store
from fidstore.store.schema import document

from ..conftest import make_spec
from ..servers import Cluster
from .make import closed_impressions, cluster_layout, observe

HERE = Path(__file__).parent


@pytest.fixture
def own_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


def spread_over(cluster, source):
    """Copy each key to the node that serves its hash slot."""
    with RedisCluster("127.0.0.1", cluster.nodes[0].port) as target:
        for key in source.scan_iter():
            target.restore(key, 0, source.dump(key), replace=True)
    assert all(node.client.dbsize() for node in cluster.masters())


@pytest.mark.parametrize("kind", ["folder", "dump.rdb", "cluster.rdb", "export.parquet"])
@pytest.mark.parametrize("version", range(1, document.FORMAT + 1))
def test_stored_data_opens_whole_and_learns_on(version, kind, start_redis, stack, request):
    kept, expected = HERE / str(version) / kind, json.loads((HERE / str(version) / "expected.json").read_text())
    if kind == "folder":
        store = open_store(shutil.copytree(kept, "data"))
    elif kind == "dump.rdb":
        shutil.copy(kept, kind)
        store = open_store(start_redis().url)
    elif kind == "cluster.rdb":
        shutil.copy(kept, "dump.rdb")
        cluster = request.getfixturevalue("own_cluster")
        spread_over(cluster, start_redis().client)
        store = open_store(cluster.url.partition("?")[0])
        assert store.shards == 6
    else:
        store = import_store(kept, "memory://")
    stack.enter_context(store)

    assert len(store) == expected["stored"]
    if version >= 2 and kind != "export.parquet":
        assert closed_impressions(store) == expected["impressions"]
    seen = observe(store, expected["rows"])
    assert seen["fids"].tolist() == expected["seen"]["fids"]
    for name, values in seen.items():
        # Another processor may add in another order, and so round a float16 the other way.
        np.testing.assert_allclose(
            values, expected["seen"][name], 2e-3 if name == "learned" else 1e-5, 1e-6, err_msg=name
        )
    assert cluster_layout(store, seen["fids"]) == expected["cluster"]
    with PublishingTrainer(store) as trainer:
        before = Predictor(store)(expected["rows"]).probabilities
        np.testing.assert_allclose(trainer.learn(expected["rows"]), before, atol=1e-6)


def test_newer_export_and_model_are_refused(monkeypatch, stack):
    with monkeypatch.context() as later:
        later.setattr(document, "FORMAT", document.FORMAT + 1)
        later.setattr(published, "FORMAT", published.FORMAT + 1)
        store = stack.enter_context(open_store("memory://", make_spec(label="y")))
        with PublishingTrainer(store, model="lr") as trainer:
            trainer.learn([{"user": "a", "y": 1}])
        export_store(store, "later.parquet")
    with pytest.raises(StoreError, match="Upgrade"):
        import_store("later.parquet", "data")
    assert not Path("data").exists()
    with pytest.raises(StoreError, match="Upgrade"):
        Predictor(store)([{}])


def test_first_write_marks_format_1_as_the_present_one_and_reading_does_not(stack):
    with open_store(shutil.copytree(HERE / "1" / "folder", "data")) as store:
        store._maintenance.stop()
        store.lookup([1 << 48])
        assert json.loads(store._backend.document())["format"] == 1
        with pytest.raises(InputError, match="guarded"):
            store.put_blob("model", b"mine")
        store.update([], [])
        assert json.loads(store._backend.document())["format"] == document.FORMAT
        export_store(store, "export.parquet")
    with import_store("export.parquet", "memory://") as copy:
        assert (copy.get_blob("trainer"), copy.get_blob("model").version) == (None, 2)
