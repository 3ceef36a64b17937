"""fidstore simulate."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from . import options
from .tables import print_page, save_page

ScenarioName = Literal["drift", "ttl", "min-count", "collisions", "delay", "stream"]

_SCRATCH_STORE = "memory://"
_SERVICE_NOTE = (
    "A service has one namespace, so one seed was run. Whatever it had learned before is in these figures: "
    "if that was this seed's stream, it was scored on labels that it knew."
)


def simulate(
    scenario: Annotated[ScenarioName | None, Argument(help="By default drift; for a service or --out, stream.")] = None,
    rows: Annotated[int | None, Option(min=1, help="Examples in each run. By default 50,000.")] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="Streams to average over.")] = 3,
    seed: Annotated[int, Option(min=0, max=2**53, help="The first stream's seed.")] = 0,
    store: Annotated[str, Option(help="Where to make scratch namespaces, or a service to train.")] = _SCRATCH_STORE,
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
        if report is not None or as_json or store != _SCRATCH_STORE:
            raise BadParameter(
                "--out only writes the stream and learns nothing, so it takes no --report, --json or --store. "
                "Leave --out out, or train on the file that it writes."
            )
        replace(chosen.stream, seed=seed).write(out, chosen.rows)
        return
    if is_service(store) and len(chosen.learners) > 1:
        raise BadParameter(
            f"{name} needs a namespace for each learner, and a service has one. Give its Redis, or stream."
        )

    from ..simulation.running import run_scenario
    from ..simulation.scenario_page import advise, scenario_page

    seeds_used = range(seed, seed + (1 if is_service(store) else seeds))
    runs = run_scenario(chosen, url=store, seeds=seeds_used, starting=lambda step: print(step, file=sys.stderr))
    page = scenario_page(name, chosen, runs, len(seeds_used), [_SERVICE_NOTE] if is_service(store) else [])
    if as_json:
        advice = advise(chosen, runs)
        print(json.dumps({"scenario": name, "runs": runs, "recommended": advice.pick.title} | advice.as_json()))
    else:
        print_page(page)
    save_page(report, page)
