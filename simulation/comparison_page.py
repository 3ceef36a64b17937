"""The page of a comparison, which is both its report and what the command prints."""

from collections.abc import Sequence
from dataclasses import replace

from ..common.display import shown
from ..common.errors import quote
from ..common.page import Block, Column, Page, Table
from ..ctr import Scores
from ..service.charts import soft_bucket_charts
from .advice import Advice
from .comparison import FAMILIARITIES, FREQUENT_FROM, Comparison
from .sections import Field, cost_section, learning_section, means_of, outcome_table, pick_section

_SEEN = {
    "new": "had not been seen",
    "rare": f"had been seen 1 to {FREQUENT_FROM - 1} times",
    "frequent": f"had been seen {FREQUENT_FROM} times or more",
}


def comparison_page(comparison: Comparison, advice: Advice, model: str, notes: Sequence[str] = ()) -> Page:
    """`notes` say what the variants leave out or change."""
    means = means_of(comparison.seeds)
    tables: list[Block] = [_familiarity_table(comparison, advice)]
    verdict = advice.verdict()
    if len(comparison.spec.targets) > 1:
        tables.append(_task_table(comparison, advice))
        decides = f"The task {quote(comparison.target.name)} decides; --task names another."
        verdict = replace(verdict, reason=f"{verdict.reason} {decides}")
    learning = learning_section(advice, tables, means)
    learning = replace(learning, blocks=[*learning.blocks, *_soft_buckets(advice)])
    return Page(
        f"Comparison: {comparison.path.name}",
        [pick_section(advice, notes), learning, cost_section(advice, means)],
        verdict,
        _subtitle(comparison, model),
        [outcome.run for outcome in advice.outcomes],
    )


def _subtitle(comparison: Comparison, model: str) -> str:
    sentences = [
        f"Each run learned the same {comparison.examples:,} examples from scratch, with the model {model}.",
        f"Scores are those of {quote(comparison.target.name)}.",
        means_of(comparison.seeds),
        *comparison.remarks(),
    ]
    return " ".join(sentences)


def _familiarity_table(comparison: Comparison, advice: Advice) -> Table:
    def field(kind: str) -> Field:
        examples = advice.pick.scores[kind].rows
        column = Column(
            kind, f"The {examples:,} labelled examples whose {comparison.by} {_SEEN[kind]} in earlier batches."
        )
        return column, lambda outcome: _cell(outcome.scores[kind])

    title = f"{_cell_title(comparison.target.loss)}, by how often the example's {comparison.by} had been seen"
    return outcome_table(advice, list(map(field, FAMILIARITIES)), title)


def _task_table(comparison: Comparison, advice: Advice) -> Table:
    def field(task: str, loss: str) -> Field:
        scores = advice.pick.tasks[task]
        constant = scores.base_rmse if loss == "mse" else scores.base_log_loss
        meaning = f"{_cell_title(loss)} of {scores.rows:,} labelled examples. A constant scores {shown(constant)}."
        return Column(task, meaning), lambda outcome: _cell(outcome.tasks[task])

    return outcome_table(advice, [field(each.name, each.loss) for each in comparison.spec.targets], "Each task")


def _cell_title(loss: str) -> str:
    return "RMSE" if loss == "mse" else "AUC / log-loss"


def _cell(scores: Scores) -> str | float | None:
    if scores.auc is None and scores.log_loss is None:
        return scores.rmse
    return f"{shown(scores.auc)} / {shown(scores.log_loss)}"


def _soft_buckets(advice: Advice) -> list[Block]:
    """Draw them for the pick, or else for the first run that has any. They are of one seed, and the charts say so."""
    for outcome in (advice.pick, *advice.outcomes):
        if charts := soft_bucket_charts(outcome.run["soft_buckets"]):
            note = f"As the first seed of the run {quote(outcome.name)} learned them."
            return [replace(chart, note=f"{chart.note} {note}".strip()) for chart in charts]
    return []
