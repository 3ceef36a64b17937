"""`fidstore train` with one worker and with two, as whole processes on the default folder."""

import gzip
import json
import resource
import tempfile
from pathlib import Path
from typing import NamedTuple

from logs import real_logs
from machine import FIDSTORE, print_table, run_seconds


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    auc: float


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _train(log: Path, workers: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as result:
        cpu_before = _cpu_seconds_of_children()
        command = [*FIDSTORE, "train", log, "--label", 1, "--workers", workers, "--json"]
        seconds = run_seconds(*command, cwd=Path(scratch), stdout=result)
        result.seek(0)
        return Run(seconds, _cpu_seconds_of_children() - cpu_before, json.load(result)["auc"])


def main(rows: int | None = None) -> None:
    """Time Criteo four times over. The AUC is of Criteo once, since a repeated row is too easy to predict."""
    with gzip.open(real_logs()[0].path) as criteo, tempfile.TemporaryDirectory() as scratch:
        text = b"".join(criteo.readlines()[:rows])
        once = Path(scratch, "once.tsv")
        once.write_bytes(text)
        four_times = Path(scratch, "four.tsv")
        four_times.write_bytes(text * 4)

        aucs = {workers: _train(once, workers).auc for workers in (1, 2)}  # this also compiles the kernels
        runs = {workers: _train(four_times, workers) for workers in (1, 2)}
    table = [
        [
            workers,
            f"{run.seconds:.1f}",
            f"{runs[1].seconds / run.seconds:.2f}",
            f"{run.cpu_seconds:.1f}",
            f"{aucs[workers]:.4f}",
        ]
        for workers, run in runs.items()
    ]
    print_table(["Workers", "Seconds", "Speed-up", "CPU seconds", "AUC"], table)


if __name__ == "__main__":
    main()
