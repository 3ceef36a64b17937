"""The page that `fidstore train --report` writes: is the model learning, what does it cost, and what to pick?"""

import sys
from pathlib import Path

from ...common.page import Block, Column, Figure, Figures, Page, Section, Table, Text
from ...ctr.training.sections import overall_verdict, size_charts, task_sections
from ...service.advice import pick_section
from ...service.charts import calibration_chart, soft_bucket_charts
from ..options import escape_bytes
from ..tables import save_page
from .reporting import Result, cautions, guess_note, score_table

_MOST_SOFT_SLOTS = 16
_SCORES_NOTE = (
    "Every example was predicted before it was learned. Normalised entropy is the log-loss over the base rate's, so "
    "below 1 beats a constant. AUC within groups compares only the examples of one group."
)


def write_training_report(path: Path, result: Result) -> None:
    """If the run learned nothing, the report is of the model that the store has."""
    if not result.examples and not result.model_version:
        print(
            escape_bytes(f"{path} was not written: nothing was learned, and the store has no model."), file=sys.stderr
        )
        return
    save_page(path, training_page(result))


def training_page(result: Result) -> Page:
    curve = result.charts["curve"]
    more = {task: _run_blocks(result, task) for task in result.tasks} if result.examples else {}
    sections = task_sections(result.health, curve, more)
    sections += [_cost(result), pick_section(result.spec, result.stats), *_soft_buckets(result)]
    notes = cautions(result)
    if notes:
        sections.insert(0, Section("What should I know about this run?", [Text(note, "warning") for note in notes]))
    learned = f"This run learned {result.examples:,} examples"
    earlier = curve[-1]["rows"] - result.examples if curve else 0
    if earlier > 0:
        learned += f"; the curves also show the {earlier:,} of earlier runs"
    return Page(
        title=escape_bytes(f"Training: {result.title}"),
        subtitle=f"Model {result.model}, version {result.model_version}, in the namespace {result.name}. {learned}.",
        verdict=overall_verdict(result.health),
        sections=sections,
        runs=[result.charts],
    )


def _run_blocks(result: Result, task: str) -> list[Block]:
    scores = result.tasks[task]
    blocks: list[Block] = []
    calibration = result.charts["tasks"][task]["calibration"]
    if calibration:
        blocks.append(
            calibration_chart([{"title": "the model", "calibration": calibration}], title=f"Calibration: {task}")
        )
    header, *rows = score_table(result, task)
    columns = [Column("score"), *(Column(heading) for heading in header[1:])]
    note = _SCORES_NOTE if scores.loss == "bce" else "The mean's RMSE is that of always predicting the mean label."
    blocks.append(Table(columns, rows, "All scores", note=f"{note} {guess_note(scores.whole)}".strip()))
    return blocks


def _cost(result: Result) -> Section:
    figures = [
        Figure("Live embedding rows", result.stored_rows, "Rows past their ttl are not counted."),
        Figure("Their size", result.stats.bytes, "Keys and records, without the backend's overhead.", "bytes"),
        Figure("Dense model", result.model_bytes, "What each server downloads for each version.", "bytes"),
    ]
    if result.examples:
        speed = f"{result.examples / result.seconds:,.0f} examples a second."
        figures.append(Figure("Learning time", result.seconds, speed, "seconds"))
    return Section("What does it cost?", [Figures(figures), *size_charts(result.charts["curve"])])


def _soft_buckets(result: Result) -> list[Section]:
    charts = soft_bucket_charts(result.charts["soft_buckets"])
    blocks: list[Block] = [*charts[:_MOST_SOFT_SLOTS]]
    if len(charts) > _MOST_SOFT_SLOTS:
        blocks.append(Text(f"These are the first {_MOST_SOFT_SLOTS} of {len(charts)} such slots."))
    return [Section("How does it read numbers?", blocks)] if blocks else []
