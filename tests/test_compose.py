"""The compose file's own commands and environment, as plain processes. Only names, ports and paths are mapped."""

import json
import re
import subprocess
import sys

import httpx2
import pytest
import yaml

from fidstore.ctr.training.publisher import PUBLISH_SECONDS
from fidstore.service.server import serving
from fidstore.store import open_store

from .servers import FIDSTORE, ROOT, environment, free_port, running, wait_until

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
HEALTH_CHECK = json.loads(re.search(r'CMD (\["python".*)', DOCKERFILE)[1])[-1]


def passes_health_check(variables, check=HEALTH_CHECK):
    return subprocess.run([sys.executable, "-c", check], env=variables, capture_output=True).returncode == 0


def test_health_check_ignores_a_proxy_and_the_port_that_kubernetes_sets(memory_store):
    variables = environment(
        FIDSTORE_PORT="tcp://127.0.0.1:1", http_proxy=f"http://127.0.0.1:{free_port()}", no_proxy=""
    )
    with serving(memory_store()) as url:
        check = HEALTH_CHECK.replace("8000", url.rpartition(":")[2])  # so that the test needs no fixed port
        assert passes_health_check(variables, check)
    assert not passes_health_check(variables, check)


def test_stack_publishes_only_the_service_and_only_on_loopback():
    assert {name: service["ports"] for name, service in SERVICES.items() if "ports" in service} == {
        "service": ["127.0.0.1:8000:8000"]
    }
    assert re.search(r"^USER fidstore$", DOCKERFILE, re.MULTILINE)


def start_stack(start_redis, stack, token="", own_spec=None):
    """Start Redis and the service. Return them, the port, and a function that starts another part of the stack."""
    redis, port = start_redis(*SERVICES["redis"]["command"][1:]), free_port()
    source, target = re.fullmatch(r"\$\{FIDSTORE_SPEC:-(.*)\}:(.*):ro", SERVICES["service"]["volumes"][0]).groups()
    mapped = {
        "redis://redis:6379": redis.url,
        "http://service:8000": f"http://127.0.0.1:{port}",
        "0.0.0.0": "127.0.0.1",
        "${FIDSTORE_TOKEN:-}": token,
        target: str(ROOT / (own_spec or source)),
    }

    def start(name, *more):
        variables = {key: mapped.get(value, value) for key, value in SERVICES[name]["environment"].items()}
        command = [*FIDSTORE, *(mapped.get(word, word) for word in SERVICES[name]["command"]), *more]
        return stack.enter_context(running(command, environment(FIDSTORE_PORT=str(port), **variables)))

    service = start("service")
    wait_until(lambda: passes_health_check(environment(FIDSTORE_PORT=str(port))), 120)
    return redis, service, port, start


def test_stack_serves_a_spec_of_the_users_own_and_teaches_it_nothing(start_redis, stack):
    _, _, port, start = start_stack(start_redis, stack, own_spec="examples/criteo.toml")
    assert start("visitors").wait(200) == 0
    assert httpx2.get(f"http://127.0.0.1:{port}/v1/stats", timeout=60).json()["rows"] == 0


@pytest.mark.parametrize("token", ["", "s3cret"])
def test_stack_learns_serves_and_survives_a_redis_crash(token, start_redis, stack):
    redis, service, port, start = start_stack(start_redis, stack, token)

    def healthy():
        return passes_health_check(environment(FIDSTORE_PORT=str(port)))

    def predict():
        headers = {"host": "service:8000"} | ({"authorization": f"Bearer {token}"} if token else {})
        body = {"rows": [{"item_id": "i0"}]}
        return httpx2.post(f"http://127.0.0.1:{port}/v1/predict", json=body, headers=headers, timeout=60)

    redis_check = SERVICES["redis"]["healthcheck"]["test"][1].replace("redis-cli", f"redis-cli -p {redis.port}")
    assert subprocess.run(redis_check, shell=True).returncode == 0
    assert start("visitors", "--rows", "1000").wait(200) == 0
    with open_store(f"http://127.0.0.1:{port}", token=token) as client:
        wait_until(lambda: client.learning()["model"]["age_seconds"] > PUBLISH_SECONDS + 2)  # the last one is out
    before = predict().json()
    assert before["model_version"] > 0
    redis.kill()
    assert (healthy(), predict().status_code) == (False, 503)
    redis.start()
    assert predict().json() == before
    service.terminate()
    assert service.wait(30) == 0
