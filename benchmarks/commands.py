"""Each command as a whole process, in seconds, at three sizes of file; and how long a service takes to start."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from features import SIZES, frame_of, labelled, print_sizes
from machine import free_port, print_table, server

FIDSTORE = [sys.executable, "-m", "fidstore.cli"]


def seconds(*command: Any, **options: Any) -> float:
    started = time.perf_counter()
    options = {"stdout": subprocess.DEVNULL} | options
    subprocess.run(list(map(str, command)), check=True, stderr=subprocess.DEVNULL, **options)
    return time.perf_counter() - started


def _times(size: int, folder: Path) -> dict[str, float]:
    frame = labelled(frame_of(size))
    for ending, write in {"csv": frame.write_csv, "jsonl": frame.write_ndjson, "parquet": frame.write_parquet}.items():
        write(folder / f"rows.{ending}")
    with (folder / "spec.toml").open("w") as spec:
        found = {"init rows.csv": seconds(*FIDSTORE, "init", "rows.csv", "--label", "y", cwd=folder, stdout=spec)}
    commands = [
        *(f"fids rows.{ending} --spec spec.toml" for ending in ("csv", "jsonl", "parquet")),
        "train rows.csv --spec spec.toml --model lr --store linear",
        "train rows.csv --spec spec.toml",
        "predict rows.csv",
        "export all.parquet",
        "export vectors.parquet --vectors",
        "import all.parquet --store copy",
    ]
    return found | {
        each.replace(" --spec spec.toml", "").split(" --store")[0]: seconds(*FIDSTORE, *each.split(), cwd=folder)
        for each in commands
    }


def main() -> None:
    """Eight columns, and the default store, a folder. A first pass, not timed, has the kernels compiled."""
    found = []
    for size in (100, *SIZES):
        with tempfile.TemporaryDirectory() as folder:
            found.append(_times(size, Path(folder)))
    print_sizes("Seconds", [[f"`{title}`", *(f"{each[title]:.1f}" for each in found[1:])] for title in found[0]])
    for _ in range(2):
        port, started = free_port(), time.perf_counter()
        serve = [*FIDSTORE, "serve", "--columns", "a,b", "--store", "memory://", "--port", port]
        with server(serve, f"http://127.0.0.1:{port}/readyz"):
            ready = time.perf_counter() - started
    rows = [["`--help`", f"{seconds(*FIDSTORE, '--help'):.2f}"], ["`serve`, until ready", f"{ready:.2f}"]]
    print_table(["Start-up", "Seconds"], rows)
