"""fidstore compare."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from . import options
from .options import BUDGET_HELP
from .tables import print_table, shown, write_report

if TYPE_CHECKING:
    from ..featurizer import Spec
    from ..simulation.comparison import Comparison, Outcome


def compare(
    file: options.File,
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    modes: Annotated[list[str] | None, Option(help="As hash,tiered,qr:join=product. By default all.")] = None,
    budgets: Annotated[list[str] | None, Option(help=f"Each {BUDGET_HELP}. By default 2%,10%.")] = None,
    encoders: Annotated[list[str] | None, Option(help="Compare these encoders, or all, and no modes.")] = None,
    ttls: Annotated[list[str] | None, Option(help="Compare these, as 1h,1d,never, by event time.")] = None,
    min_counts: Annotated[list[str] | None, Option(help="Compare these, as 1,2,5.")] = None,
    companions: Annotated[list[str] | None, Option(help="For mode semantic: SLOT=A,B.")] = None,
    hide: options.Hide = None,
    by: Annotated[str | None, Option(help="The slot whose IDs make a row new, rare or frequent.")] = None,
    model: Annotated[str, Option(help="lr, fm, deepfm or dcn.")] = "dcn",
    batch_size: options.BatchSize = 256,
    seeds: Annotated[int, Option(min=1, max=100, help="Runs to average.")] = 1,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Learn a file with each mode at each budget, or each encoder, ttl or min_count, and recommend one."""
    from ..featurizer import Spec
    from ..featurizer.inference.infer import Roles
    from ..simulation import variants
    from ..simulation.comparison import Comparison, recommend

    questions = [asked for asked in (encoders, modes or budgets, ttls or min_counts) if asked]
    if len(questions) > 1:
        raise BadParameter("compare modes and budgets, or encoders, or ttls and min-counts.")
    roles = Roles(label, time, group, weight, options.names(ignore), time_format, decimal)
    base = Spec.loads(options.given_or_inferred_spec(file, spec, roles))
    base = variants.with_slot_keys(base, _companion_keys(companions or []))
    slots = base.slots_but(options.names(hide))
    comparison = Comparison(file, base, by=by, batch_size=batch_size, seeds=seeds, model=model, slots=slots)

    if encoders:
        specs = _encoder_specs(comparison, base, options.names(encoders))
    elif ttls or min_counts:
        specs = variants.forgetting(comparison.spec, options.names(ttls), options.names(min_counts))
    else:
        specs = _mode_specs(comparison, base, options.names(modes), options.names(budgets) or ["2%", "10%"])

    outcomes = []
    for number, (title, variant) in enumerate(specs, start=1):
        print(f"{number} of {len(specs)}: {title}", file=sys.stderr)
        outcomes.append(comparison.run(title, variant))
    _show(outcomes, recommend(outcomes, smallest=not encoders), comparison.by, as_json, report)


def _companion_keys(companions: list[str]) -> dict[str, dict[str, list[str]]]:
    """Turn each SLOT=A,B into the keys to add to that slot."""
    keys = {}
    for option in companions:
        slot, _, others = option.partition("=")
        keys[slot] = {"companions": options.names([others])}
    return keys


def _encoder_specs(comparison: "Comparison", base: "Spec", kinds: list[str]) -> "list[tuple[str, Spec]]":
    """Return a title and a spec for each encoder."""
    from ..featurizer.buckets import ENCODERS
    from ..simulation import variants

    full = variants.full_table(comparison.spec, counts=base.counted)
    return [(kind, variants.with_encoder(full, kind)) for kind in (ENCODERS if kinds == ["all"] else kinds)]


def _mode_specs(
    comparison: "Comparison", base: "Spec", kinds: list[str], budgets: list[str]
) -> "list[tuple[str, Spec]]":
    """Return a title and a spec for the full table, and then for each mode at each budget."""
    from ..simulation import variants
    from ..store import open_store
    from ..store.modes import MODES

    if not kinds:
        can_be_semantic = any(feature.companions or feature.content for feature in base.features)
        kinds = [kind for kind in MODES if kind != "semantic" or can_be_semantic]
    specs = [("full", variants.full_table(comparison.spec))]
    if base.counted:
        specs.insert(0, ("full with counts", variants.full_table(comparison.spec, counts=True)))
    for budget in budgets:
        size = options.budget_bytes(budget, comparison.full_size.bytes)
        for kind in kinds:
            if kind != "full":
                variant = variants.compressed(comparison.spec, kind, size)
                open_store("memory://", variant).close()  # refuses a bad one before any is learned
                specs.append((kind, variant))
    return specs


def _show(outcomes: "list[Outcome]", best: "Outcome", by: str, as_json: bool, report: Path | None) -> None:
    headings = [f"{kind} ({score.rows:,})" for kind, score in best.scores.items()]
    table: list[list[object]] = [["", "budget", "bytes", *headings]]
    for outcome in outcomes:
        cells = [f"{shown(score.auc)} / {shown(score.log_loss)}" for score in outcome.scores.values()]
        table.append([outcome.title, outcome.budget, outcome.bytes, *cells])
    legend = f"AUC / log-loss of all rows, and by how often their {by} had been seen."
    advice = f"Recommended: {best.title}" + (f", with budget = {best.budget}." if best.budget else ".")
    if as_json:
        print(json.dumps({"by": by, "outcomes": list(map(_as_json, outcomes)), "recommended": _as_json(best)}))
    else:
        print(f"{legend}\n")
        print_table(table)
        print(f"\n{advice}")
    write_report(report, "Comparison", f"{legend} {advice}", table, [outcome.run for outcome in outcomes])


def _as_json(outcome: "Outcome") -> dict[str, object]:
    """Leave out the learning curve, which only a report shows."""
    return {key: value for key, value in asdict(outcome).items() if key != "run"}
