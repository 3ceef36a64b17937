"""The store's step and lookup against TFRA's, in memory and on Redis."""

import sys
from contextlib import nullcontext
from statistics import median

from machine import HERE, fresh_redis, peer_python, print_table, run_json


def main(seeds: int = 3) -> None:
    systems = {"fidstore": sys.executable, "tfra": peer_python("tfra")}
    rows = []
    for place, server in {"in memory": lambda: nullcontext("memory://"), "Redis": fresh_redis}.items():
        runs = {name: [] for name in systems}
        for seed in range(seeds):
            for name, python in systems.items():
                with server() as url:
                    runs[name].append(run_json(python, HERE / f"step_{name}.py", url, seed))
        for work in ("step", "lookup"):
            ours, theirs = (median(run[work] for run in runs[name]) for name in systems)
            rows.append([f"{work}, {place}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print_table(["Work", "fidstore, ms", "TFRA, ms", "Speed"], rows)
