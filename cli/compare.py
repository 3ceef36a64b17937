"""fidstore compare."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from . import options
from .file_options import Encoding, Files, Separator
from .options import BUDGET_HELP
from .tables import print_page, save_page

if TYPE_CHECKING:
    from ..simulation.advice import Advice
    from ..simulation.comparison import Comparison


def compare(
    files: Files,
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    positive: options.Positive = None,
    loss: options.Loss = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Count unreadable rows and go on.")] = False,
    modes: Annotated[list[str] | None, Option(help="As hash,tiered,qr:join=product. By default all.")] = None,
    budgets: Annotated[list[str] | None, Option(help=f"Each {BUDGET_HELP}. By default 2%,10%.")] = None,
    encoders: Annotated[list[str] | None, Option(help="Compare these encoders, or all, and no modes.")] = None,
    ttls: Annotated[list[str] | None, Option(help="Compare these, as 1h,1d,never, by event time.")] = None,
    min_counts: Annotated[list[str] | None, Option(help="Compare these, as 1,2,5.")] = None,
    companions: Annotated[list[str] | None, Option(help="For mode semantic: SLOT=A,B.")] = None,
    hide: options.Hide = None,
    by: Annotated[str | None, Option(help="The slot whose IDs make a row new, rare or frequent.")] = None,
    task: Annotated[str | None, Option(help="The task whose loss decides. By default the first.")] = None,
    model: Annotated[str, Option(help="lr, fm, deepfm, dcn, din, or package.module:Class.")] = "dcn",
    batch_size: options.BatchSize = 256,
    seeds: Annotated[int, Option(min=1, max=100, help="Runs to average.")] = 1,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Learn a log with each mode at each budget, or each encoder, ttl or min_count, and recommend one."""
    from ..featurizer import Spec
    from ..featurizer.files import DataSet
    from ..featurizer.inference.infer import Roles
    from ..simulation import questions, variants
    from ..simulation.comparison import Comparison
    from ..simulation.comparison_page import comparison_page

    if sum(map(bool, (encoders, modes or budgets, ttls or min_counts))) > 1:
        raise BadParameter("compare modes and budgets, or encoders, or ttls and min-counts.")
    log = DataSet(files)
    roles = Roles(
        label,
        time,
        group,
        weight,
        options.names(ignore),
        time_format,
        decimal,
        positive=positive or (),
        loss=loss or (),
        keep=options.names(keep),
        separator=separator,
        encoding=encoding,
    )
    base = Spec.loads(options.given_or_inferred_spec(log, spec, roles))
    base = variants.with_slot_keys(base, _companion_keys(companions or []))
    comparison = Comparison(
        log,
        base,
        by=by,
        task=task,
        batch_size=batch_size,
        seeds=seeds,
        skip_bad_rows=skip_bad_rows,
        model=model,
        slots=base.slots_but(options.names(hide)),
    )

    if encoders:
        question = questions.which_encoder(comparison.spec, options.names(encoders))
    elif ttls or min_counts:
        question = questions.what_to_forget(comparison.spec, options.names(ttls), options.names(min_counts))
    else:
        texts = options.names(budgets) or ["2%", "10%"]
        sizes = [options.budget_bytes(text, comparison.full_size.bytes) for text in texts]
        question = questions.which_mode(comparison.spec, options.names(modes), sizes, budgets_are_given=bool(budgets))

    advice = questions.answer(question, comparison, starting=lambda step: print(step, file=sys.stderr))
    page = comparison_page(comparison, advice, model, question.notes)
    if as_json:
        print(json.dumps(_as_json(comparison, advice)))
    else:
        print_page(page)
    save_page(report, page)


def _companion_keys(companions: list[str]) -> dict[str, dict[str, list[str]]]:
    """Turn each SLOT=A,B into the keys to add to that slot."""
    keys = {}
    for option in companions:
        slot, _, others = option.partition("=")
        keys[slot] = {"companions": options.names([others])}
    return keys


def _as_json(comparison: "Comparison", advice: "Advice") -> dict[str, object]:
    return {
        "by": comparison.by,
        "task": comparison.target.name,
        "skipped": comparison.skipped,
        "outcomes": [outcome.as_json() for outcome in advice.outcomes],
        "recommended": advice.pick.as_json(),
        **advice.as_json(),
    }
