"""The store's step and lookup against FBGEMM's and TFRA's."""

import sys
from contextlib import nullcontext
from statistics import median

from machine import HERE, fresh_redis, peer_python, print_table, run_json

# Each is a script, whether it needs a Redis, and further arguments. The table ends at about 90 MB.
SYSTEMS = {
    "in memory": ("fidstore", False, []),
    "Redis": ("fidstore", True, []),
    "Redis, cache a tenth of the table": ("fidstore", True, ["9MB"]),
    "FBGEMM": ("fbgemm", False, []),
    "TFRA, cuckoo table": ("tfra", False, []),
    "TFRA on Redis": ("tfra", True, []),
}
PAIRS = [
    ("in memory", "FBGEMM"),
    ("in memory", "TFRA, cuckoo table"),
    ("Redis", "TFRA on Redis"),
    ("Redis, cache a tenth of the table", "TFRA on Redis"),
]


def main(seeds: int = 3) -> None:
    runs = {title: [] for title in SYSTEMS}
    for seed in range(seeds):
        for title, (name, on_redis, more) in SYSTEMS.items():
            python = sys.executable if name == "fidstore" else peer_python(name)
            with fresh_redis() if on_redis else nullcontext("memory://") as url:
                runs[title].append(run_json(python, HERE / f"step_{name}.py", url, seed, *more))
    rows = []
    for pair in PAIRS:
        for work in ("step", "lookup"):
            ours, theirs = (median(run[work] for run in runs[title]) for title in pair)
            rows.append([f"{work}, {pair[0]}", f"{ours:.2f}", pair[1], f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print_table(["Work", "fidstore, ms", "Peer", "Peer, ms", "Speed"], rows)
