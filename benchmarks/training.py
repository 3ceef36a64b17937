"""`fidstore train` as a whole process: against Vowpal Wabbit's linear model, and through HTTP and Redis."""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from logs import CRITEO, real_logs
from machine import HERE, free_port, fresh_redis, peer_python, print_table
from quality import VW_DRIVER
from serving import server

from fidstore.featurizer import Featurizer
from fidstore.featurizer.files import read_batches

COPIES = 8
FIDSTORE = [sys.executable, "-m", "fidstore.cli"]
SPEC = ["--spec", HERE.parent / "examples" / "criteo.toml"]


def _rate(rows: int, *command: Any) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return rows / (time.perf_counter() - started)


def main() -> None:
    """The linear models get Criteo eight times over; Vowpal Wabbit has it ready in its own format, in one namespace."""
    criteo, lines = real_logs()[0].path, []
    for batch in read_batches(criteo, Featurizer(CRITEO)):
        fids = (batch.fids & 2**32 - 1).reshape(-1, len(batch)).T.tolist()
        lines += [
            f"{2 * y - 1:.0f} | {' '.join(map('x{:x}'.format, row))}\n"
            for y, row in zip(batch.labels, fids, strict=True)
        ]
    with tempfile.TemporaryDirectory() as folder:
        (long := Path(folder, "long.tsv")).write_bytes(gzip.decompress(criteo.read_bytes()) * COPIES)
        (ready := Path(folder, "long.vw")).write_text("".join(lines) * COPIES)
        many, train = COPIES * len(lines), [*FIDSTORE, "train", *SPEC, "--store"]
        options = f"-d {ready} --quiet -b 24 --loss_function logistic"
        rates = {
            "Vowpal Wabbit, linear": _rate(many, peer_python("vw"), "-c", VW_DRIVER, options),
            "`lr`, in memory": _rate(many, *train, "memory://", long, "--model", "lr"),
            "the default model, in memory": _rate(len(lines), *train, "memory://", criteo),
        }
        with fresh_redis() as redis:
            url = f"http://127.0.0.1:{(port := free_port())}"
            with server([*FIDSTORE, "serve", *SPEC, "--store", redis, "--port", port], f"{url}/healthz", folder):
                rates["the default model, through HTTP and Redis"] = _rate(len(lines), *train, url, criteo)
    print_table(["Learner", "Rows a second"], [[title, f"{rate:,.0f}"] for title, rate in rates.items()])
