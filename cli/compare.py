"""fidstore compare, and fidstore widths."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

from . import options
from .tables import print_table, shown, write_report

if TYPE_CHECKING:
    from ..featurizer.inference.infer import Roles
    from ..simulation.comparison import Outcome

BUDGET_HELP = "such as 240KB, or 10% of the full table"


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
    from ..featurizer.buckets import ENCODERS
    from ..featurizer.inference.infer import Roles
    from ..simulation import variants
    from ..simulation.comparison import Comparison, recommend
    from ..store import open_store
    from ..store.modes import MODES

    if sum(map(bool, [encoders, modes or budgets, ttls or min_counts])) > 1:
        raise BadParameter("compare modes and budgets, or encoders, or ttls and min-counts.")
    base = Spec.loads(
        _spec_text(file, spec, Roles(label, time, group, weight, options.names(ignore), time_format, decimal))
    )
    pairs = (each.partition("=") for each in companions or ())
    base = variants.with_slot_keys(base, {slot: {"companions": options.names([parts])} for slot, _, parts in pairs})
    data = Comparison(
        file, base, by=by, batch_size=batch_size, seeds=seeds, model=model, slots=base.slots_but(options.names(hide))
    )

    if encoders:
        kinds = ENCODERS if options.names(encoders) == ["all"] else options.names(encoders)
        plain = variants.full_table(data.spec, counts=base.counted)
        specs = [(kind, variants.with_encoder(plain, kind)) for kind in kinds]
    elif ttls or min_counts:
        specs = variants.forgetting(data.spec, options.names(ttls), options.names(min_counts))
    else:
        meaning = any(feature.companions or feature.content for feature in base.features)
        kinds = options.names(modes) or [kind for kind in MODES if meaning or kind != "semantic"]
        sizes = [_budget(text, data.full_size.bytes) for text in options.names(budgets) or ["2%", "10%"]]
        specs = [
            (kind, variants.compressed(data.spec, kind, size)) for size in sizes for kind in kinds if kind != "full"
        ]
        for _, each in specs:
            open_store("memory://", each).close()  # so that a bad one is refused before any is learned
        specs.insert(0, ("full", variants.full_table(data.spec)))
        if base.counted:
            specs.insert(0, ("full with counts", variants.full_table(data.spec, counts=True)))

    outcomes = []
    for number, (title, each) in enumerate(specs, start=1):
        print(f"{number} of {len(specs)}: {title}", file=sys.stderr)
        outcomes.append(data.run(title, each))
    _show(outcomes, recommend(outcomes, smallest=not encoders), data.by, as_json, report)


def widths(
    file: options.File,
    budget: Annotated[str, Option(help=f"The most for this file's table: {BUDGET_HELP}.")],
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    method: Annotated[Literal["popularity", "search"], Option(help="A rule, or gates learned online.")] = "popularity",
) -> None:
    """Print the spec with a dim for each slot, up to its present one, such that the table fits a budget."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.inference.infer import Roles
    from ..simulation.comparison import Comparison
    from ..simulation.widths import Widths

    text = _spec_text(file, spec, Roles(label, time, group, weight, options.names(ignore), time_format, decimal))
    data, document = Comparison(file, Spec.loads(text)), tomlkit.parse(text)
    chooser = Widths(data, _budget(budget, data.measure(data.spec).bytes))
    for slot, dim in (chooser.by_search() if method == "search" else chooser.by_popularity()).items():
        document["slots"][slot]["dim"] = dim  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())


def _spec_text(file: Path, spec: Path | None, roles: "Roles") -> str:
    from ..featurizer import Spec
    from ..featurizer.inference.infer import infer_file

    if spec is None and roles.label is not None:
        return infer_file(file, roles, options.namespace_of(file))
    if spec is None or roles.columns or Spec.load(spec).label is None:
        raise BadParameter('give --label and the like, to have a spec inferred; or a --spec that has "label".')
    return spec.read_text(encoding="utf-8-sig")


def _budget(text: str, full_bytes: int) -> int:
    from ..common.units import parse_size

    try:
        return int(full_bytes * float(text[:-1]) / 100) if text.endswith("%") else parse_size(text)
    except (ValueError, OverflowError):
        raise BadParameter(f"{text!r} is not a budget, {BUDGET_HELP}.") from None


def _show(outcomes: "list[Outcome]", best: "Outcome", by: str, as_json: bool, report: Path | None) -> None:
    table: list[list[object]] = [
        ["", "budget", "bytes", *(f"{kind} ({each.rows:,})" for kind, each in best.scores.items())]
    ]
    for each in outcomes:
        cells = [f"{shown(score.auc)} / {shown(score.log_loss)}" for score in each.scores.values()]
        table.append([each.title, each.budget, each.bytes, *cells])
    legend = f"AUC / log-loss of all rows, and by how often their {by} had been seen."
    advice = f"Recommended: {best.title}" + (f", with budget = {best.budget}." if best.budget else ".")
    if as_json:
        facts = [{key: value for key, value in asdict(each).items() if key != "run"} for each in (best, *outcomes)]
        print(json.dumps({"by": by, "outcomes": facts[1:], "recommended": facts[0]}))
    else:
        print(f"{legend}\n")
        print_table(table)
        print(f"\n{advice}")
    write_report(report, "Comparison", f"{legend} {advice}", table, [each.run for each in outcomes])
