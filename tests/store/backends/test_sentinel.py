"""`redis+sentinel://`, through a real failover."""

from contextlib import suppress
from pathlib import Path

import pytest

from fidstore.featurizer import InputError
from fidstore.store import StoreUnavailable, open_store

from ...conftest import make_spec
from ...servers import free_port, wait_until
from ..rows import EXACT, ids, level, push


@pytest.mark.parametrize("failure", ["primary dies", "primary is demoted"])
def test_store_follows_a_failover(failure, start_redis, stack):
    secured = ["--requirepass", "p@ss", "--masterauth", "p@ss", "--repl-diskless-sync-delay", "0"]
    primary = start_redis(*secured, password="p@ss")
    replica = start_redis(*secured, "--replicaof", "127.0.0.1", str(primary.port), password="p@ss")
    wait_until(lambda: replica.client.info().get("master_link_status") == "up")
    settings = [f"monitor ranking 127.0.0.1 {primary.port} 1", "auth-pass ranking p@ss"]
    settings += [f"down-after-milliseconds ranking {1000 if failure == 'primary dies' else 30_000}"]
    Path("sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in settings))
    sentinel = start_redis(sentinel_file=Path("sentinel.conf").absolute())
    wait_until(lambda: [each for each in sentinel.client.sentinel_slaves("ranking") if "master-host" in each])

    url = f"redis+sentinel://:p%40ss@127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/ranking"
    store, fids = stack.enter_context(open_store(url, make_spec(**EXACT))), ids(*range(100))
    reader = stack.enter_context(open_store(url, max_staleness="0.2s"))
    push(store, fids)
    wait_until(lambda: replica.client.keys("*:log:1") and level(reader, fids) == [1] * 100)

    if failure == "primary dies":
        primary.kill()
    else:
        wait_until(lambda: sentinel.client.sentinel_slaves("ranking")[0]["master-link-status"] == "ok")
        sentinel.client.execute_command("SENTINEL", "FAILOVER", "ranking")
        wait_until(lambda: primary.client.info()["role"] == "slave", 60)

    def went_on():
        with suppress(StoreUnavailable):
            push(store, fids, request_id="after")
            return level(reader, fids) == [2] * 100

    wait_until(went_on, 60)
    with open_store(replica.url.replace("//", "//:p%40ss@")) as direct:
        assert level(store, fids) == level(direct, fids) == [2] * 100


def test_sentinel_url_needs_the_name_of_the_primary():
    with pytest.raises(InputError, match="/NAME"):
        open_store(f"redis+sentinel://127.0.0.1:{free_port()}", make_spec())
