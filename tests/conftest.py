import os
import sys
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from fidstore.cli import main
from fidstore.featurizer import Spec
from fidstore.service.server import serving
from fidstore.store import open_store

from .servers import Cluster, RedisProcess

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("FIDSTORE_") and name != "FIDSTORE_DATA"]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FIDSTORE_DATA")):
        pytest.skip("FIDSTORE_DATA does not name the folder of real logs")
    return Path(folder)


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with closing(RedisProcess(tmp_path_factory.mktemp("redis"))) as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_redis(stack, tmp_path):
    """Start a Redis that the test may fill, flush or kill."""
    return lambda *options, **more: stack.enter_context(closing(RedisProcess(tmp_path, *options, **more)))


def make_spec(slots=None, **settings):
    slots = slots or {"user": {"id": 1}, "item": {"id": 2}}
    return Spec.from_dict({"name": uuid.uuid4().hex, "dim": 4, "slots": slots} | settings)


class Places:
    """Opens stores of one kind. `again` gives another handle on the same rows, as another process would have."""

    def __init__(self, kind, request, stack):
        self.kind, self._stack, self._urls = kind, stack.enter_context(ExitStack()), {}
        self.url = {"memory": "memory://", "folder": "data", "sharded folder": "data?shards=3"}.get(kind)
        self.url = self.url or request.getfixturevalue("shared_cluster" if kind == "cluster" else "shared_redis").url

    def __call__(self, slots=None, **settings):
        spec, url = make_spec(slots, **settings), self.url
        if self.kind == "http":
            url = self._stack.enter_context(serving(self._stack.enter_context(open_store(url, spec))))
        self._urls[spec.name] = url
        return self._stack.enter_context(open_store(url, spec))

    def close(self):
        self._stack.close()

    def again(self, store, spec=None, **options):
        if self.kind == "memory":
            return store
        return self._stack.enter_context(open_store(self._urls[store.spec.name], spec, name=store.spec.name, **options))


@pytest.fixture(params=["memory", "folder", "sharded folder", "redis", "cluster", "http"])
def new_store(request, stack):
    return Places(request.param, request, stack)


@pytest.fixture(params=["folder", "sharded folder", "redis", "cluster"])
def new_lasting_store(request, stack):
    return Places(request.param, request, stack)


@pytest.fixture
def memory_store(request, stack):
    return Places("memory", request, stack)


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def fidstore(monkeypatch, capfd):
    """Run the command in this process, which spares importing torch each time. A traceback fails the test."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["fidstore", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        sys.stdout.flush()
        (out, err), code = capfd.readouterr(), stopped.value.code
        ran = Ran(1, out, err + code) if isinstance(code, str) else Ran(code or 0, out, err)
        assert bool(ran.code) == fails, ran.err
        return ran

    return run
