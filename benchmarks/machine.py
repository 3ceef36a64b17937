"""What the benchmarks share: the peers' environments, servers, timing a process, and printing a table."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import redis

HERE = Path(__file__).parent
FIDSTORE = [sys.executable, "-m", "fidstore.cli"]
PEERS_FOLDER = Path(os.environ.get("FIDSTORE_PEERS", HERE.parent / ".tools" / "peers"))

# A peer is a system that fidstore is compared with. Each inner list is the arguments of one `pip install`.
PEERS = {
    "tfra": [["tensorflow-cpu==2.16.2", "tf-keras==2.16.0"], ["--no-deps", "tensorflow-recommenders-addons==0.8.1"]],
    "fbgemm": [["torch==2.13.0", "numpy"], ["--no-deps", "fbgemm-gpu-cpu==1.8.0"]],
    "torchrec": [
        ["torch==2.13.0", "numpy", "tensordict", "torchmetrics", "pyre-extensions", "iopath", "tqdm"],
        ["--no-deps", "fbgemm-gpu-cpu==1.8.0", "torchrec==1.8.*"],
    ],
    "feast": [["feast[redis]==0.69.*"]],
    "vw": [["vowpalwabbit==9.11.*"]],
}


def peer_python(name: str) -> Path:
    """Return the interpreter of a peer's own virtual environment, which is made on first use."""
    folder = PEERS_FOLDER / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in PEERS[name]:
            subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"


def run_json(*command: Any) -> Any:
    """Run a command, and return the JSON on the last line of its output."""
    environment = os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    environment.pop("OMP_NUM_THREADS", None)  # a peer may use every core
    process = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return json.loads(process.stdout.splitlines()[-1])


def run_seconds(*command: Any, cwd: Path | None = None, stdout: Any = subprocess.DEVNULL) -> float:
    """Run a command, and return how long it took."""
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, cwd=cwd, stdout=stdout, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def fresh_redis(*options: str) -> Iterator[str]:
    """Run an empty Redis without persistence, and yield its URL."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder, *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                time.sleep(0.2)
                with redis.Redis(port=port) as client:
                    client.ping()  # the client retries until Redis is up
                yield f"redis://127.0.0.1:{port}"
            finally:
                process.kill()


@contextmanager
def server(command: list[Any], health_url: str, folder: str | None = None) -> Iterator[None]:
    """Run an HTTP server, and wait until it answers at `health_url`."""
    with subprocess.Popen(
        list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            for _ in range(6000):
                with suppress(httpx2.TransportError):
                    httpx2.get(health_url, timeout=120)
                    break
                time.sleep(0.02)
            yield
        finally:
            process.kill()


@contextmanager
def service(*options: Any) -> Iterator[str]:
    """Run `fidstore serve` with these options, and yield its URL once it is ready."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with server([*FIDSTORE, "serve", *options, "--port", port], f"{url}/readyz"):
        yield url


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    """Print a table as Markdown, ready for the docs."""
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)
