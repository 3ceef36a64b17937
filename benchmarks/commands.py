"""The seconds that each command takes as a whole process, at three sizes of file, and the service's start-up time."""

import tempfile
import time
from pathlib import Path

from features import SIZES, print_by_size, random_examples, with_labels
from machine import FIDSTORE, print_table, run_seconds, service

# The title in the table, and the arguments. Later commands use what earlier ones made.
COMMANDS = {
    "fids rows.csv": "fids rows.csv --spec spec.toml",
    "fids rows.jsonl": "fids rows.jsonl --spec spec.toml",
    "fids rows.parquet": "fids rows.parquet --spec spec.toml",
    "train rows.csv --model lr": "train rows.csv --spec spec.toml --model lr --store linear",
    "train rows.csv": "train rows.csv --spec spec.toml",
    "predict rows.csv": "predict rows.csv",
    "export all.parquet": "export all.parquet",
    "export vectors.parquet --vectors": "export vectors.parquet --vectors",
    "import all.parquet": "import all.parquet --store copy",
}


def _seconds_by_command(size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        examples = with_labels(random_examples(size))
        examples.write_csv(folder / "rows.csv")
        examples.write_ndjson(folder / "rows.jsonl")
        examples.write_parquet(folder / "rows.parquet")

        seconds = {}
        with (folder / "spec.toml").open("w") as spec:
            init = [*FIDSTORE, "init", "rows.csv", "--label", "y"]
            seconds["init rows.csv"] = run_seconds(*init, cwd=folder, stdout=spec)
        for title, arguments in COMMANDS.items():
            seconds[title] = run_seconds(*FIDSTORE, *arguments.split(), cwd=folder)
        return seconds


def _seconds_until_ready() -> float:
    started = time.perf_counter()
    with service("--columns", "a,b", "--store", "memory://"):
        return time.perf_counter() - started


def main() -> None:
    """The files have eight columns, and the store is the default one, a folder."""
    _seconds_by_command(100)  # so that the kernels are compiled
    by_size = [_seconds_by_command(size) for size in SIZES]
    table = [[f"`{title}`", *(f"{seconds[title]:.1f}" for seconds in by_size)] for title in by_size[0]]
    print_by_size("Seconds", table)

    _seconds_until_ready()  # likewise
    start_up = [
        ["`--help`", f"{run_seconds(*FIDSTORE, '--help'):.2f}"],
        ["`serve`, until ready", f"{_seconds_until_ready():.2f}"],
    ]
    print_table(["Start-up", "Seconds"], start_up)
