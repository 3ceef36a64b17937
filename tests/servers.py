"""Real servers and commands on free loopback ports."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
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
    def __init__(self, folder, *options, port=None, executable="redis-server"):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [program(executable), "--save", "", *options]
        self.command += ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self.client = redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0))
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


def environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("FIDSTORE_")} | variables


@contextmanager
def running(command, env=None, **options):
    with subprocess.Popen(list(map(str, command)), text=True, env=env or environment(), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def served(*arguments, **options):
    """Run `fidstore serve`, and give its URL and process."""
    with running([*FIDSTORE, "serve", "--port", "0", *arguments], stderr=subprocess.PIPE, **options) as process:
        line = process.stderr.readline()
        assert line.startswith("Serving"), line + process.stderr.read()
        yield next(word for word in line.split() if word.startswith("http://")), process
