"""Real servers and commands on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

ROOT = Path(__file__).parent.parent
FIDSTORE = [sys.executable, "-m", "fidstore.cli"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH. `make test` installs it.")


class RedisProcess:
    def __init__(self, folder, *options, port=None, executable="redis-server", password=None, sentinel_file=None):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        kind = [str(sentinel_file), "--sentinel"] if sentinel_file else ["--save", ""]
        self.command = [program(executable), *kind, *options]
        self.command += ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self.client = redis.Redis("127.0.0.1", self.port, password=password, retry=Retry(NoBackoff(), 0))
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "redis-server stopped"
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.client.close()
        self.kill()


class Cluster:
    """Three masters, each with a replica."""

    def __init__(self, folder, failover_ms=30_000):
        self.nodes = []
        try:
            for number in range(6):
                (folder / str(number)).mkdir()
                options = [
                    "--cluster-enabled",
                    "yes",
                    "--cluster-port",
                    str(free_port()),
                    "--cluster-node-timeout",
                    str(failover_ms),
                ]
                self.nodes.append(RedisProcess(folder / str(number), *options, "--repl-diskless-sync-delay", "0"))
            self.manage("create", *(f"127.0.0.1:{node.port}" for node in self.nodes), "--cluster-replicas", 1)
            wait_until(lambda: all(self.state(node) == "ok" for node in self.nodes))
        except BaseException:
            self.close()
            raise
        self.url = f"redis+cluster://127.0.0.1:{self.nodes[0].port}?shards=6"

    def manage(self, *arguments):
        command = [program("redis-cli"), "--cluster", *map(str, arguments), "--cluster-yes"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def state(self, node):
        return node.client.cluster("info")["cluster_state"]

    def masters(self):
        return [node for node in self.nodes if node.process.poll() is None and node.client.info()["role"] == "master"]

    def close(self):
        for node in self.nodes:
            node.close()


class Link:
    """A proxy to a loopback port, as slow as a real link. A change of `target` counts for new connections."""

    def __init__(self, target, bytes_per_second=None):
        self.target, self._bytes_per_second = target, bytes_per_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self.target))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target):
        with source:
            with suppress(OSError):
                while data := source.recv(2**17):
                    time.sleep(len(data) / self._bytes_per_second if self._bytes_per_second else 0)
                    target.sendall(data)
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("FIDSTORE_")} | variables


@contextmanager
def running(command, env=None, **options):
    with subprocess.Popen(
        list(map(str, command)), text=True, env=env or environment(), start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its workers


@contextmanager
def served(*arguments, **options):
    """Run `fidstore serve`, and give its URL and process."""
    with running([*FIDSTORE, "serve", "--port", "0", *arguments], stderr=subprocess.PIPE, **options) as process:
        line = process.stderr.readline()
        assert line.startswith("Serving"), line + process.stderr.read()
        yield next(word for word in line.split() if word.startswith("http://")), process


def start_ranks(stack, command, count, **options):
    """Start a command as the ranks of one job, with the variables that torchrun would set."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(count)}
    job["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    ranks = (
        running(command, environment(RANK=str(rank), LOCAL_RANK=str(rank), **job), **options) for rank in range(count)
    )
    return [stack.enter_context(rank) for rank in ranks]
