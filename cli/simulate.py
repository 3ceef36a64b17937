"""fidstore simulate."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from . import options
from .tables import print_table, write_report

ScenarioName = Literal["drift", "ttl", "min-count", "collisions", "delay", "stream"]

# The table's headings, and the key of each in a run's results.
_COLUMNS = {
    "": "title",
    "AUC": "auc",
    "log-loss": "log_loss",
    "over the ceiling": "excess",
    "+-": "spread",
    "on recycled IDs": "reborn_excess",
    "calibration": "predicted_over_observed",
    "rows": "stored",
    "bytes": "bytes",
}


def simulate(
    scenario: Annotated[ScenarioName | None, Argument(help="By default drift; for a service or --out, stream.")] = None,
    rows: Annotated[int | None, Option(min=1, help="Examples in each run. By default 50,000.")] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Streams to average over.")] = 3,
    seed: Annotated[int, Option(min=0, max=2**53, help="The first stream's seed.")] = 0,
    store: Annotated[str, Option(help="Where to make scratch namespaces; or a service, to train it.")] = "memory://",
    out: Annotated[Path | None, Option(help="Only write the stream: .csv, .tsv, .jsonl, .parquet, or -.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question about online learning on a simulated click stream, whose true probabilities are known."""
    from ..simulation.scenarios import SCENARIOS
    from ..store.open import is_service

    name = scenario or ("stream" if out or is_service(store) else "drift")
    chosen = SCENARIOS[name] if rows is None else SCENARIOS[name].with_rows(rows)
    if out is not None:
        replace(chosen.stream, seed=seed).write(out, chosen.rows)
        return
    if is_service(store) and len(chosen.learners) > 1:
        raise BadParameter(
            f"{name} needs a namespace for each learner, and a service has one. Give its Redis, or stream."
        )

    from ..simulation.running import run_scenario

    seeds_used = range(seed, seed + (1 if is_service(store) else seeds))
    runs = run_scenario(chosen, url=store, seeds=seeds_used, starting=lambda step: print(step, file=sys.stderr))
    keys = {title: key for title, key in _COLUMNS.items() if any(run[key] is not None for run in runs)}
    table = [list(keys), *([run[key] for key in keys.values()] for run in runs)]
    summary = f"{chosen.question}\n{chosen.rows:,} examples; means over {len(seeds_used)} seeds."
    if as_json:
        print(json.dumps({"scenario": name, "runs": runs}))
    else:
        print(f"{summary}\n")
        print_table(table)
    write_report(report, f"Simulation: {name}", summary, table, runs)
