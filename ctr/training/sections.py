"""What a page says of a model's learning. The training report and the console both show this."""

from collections.abc import Mapping, Sequence

from ...common import page
from ...common.display import shown
from ...common.page import Axis, Block, Figure, Figures, Line, LineChart, Section, Tone
from .history import Point
from .status import TaskHealth

_EXAMPLES = Axis("examples learned")
_TONES: dict[str, Tone] = {"good": "good", "warning": "warning", "bad": "bad", "unknown": "neutral"}
_EACH_POINT = "Each point scores the examples since the one before, as they were predicted before they were learned."


def overall_verdict(tasks: Mapping[str, TaskHealth]) -> page.Verdict:
    """Return the one task's verdict; or, of several, how many are learning, in the tone of the worst."""
    if len(tasks) == 1:
        return _verdict(next(iter(tasks.values())))
    learning = sum(health.verdict.level == "good" for health in tasks.values())
    levels = {health.verdict.level for health in tasks.values()}
    worst = next((level for level in ("bad", "warning", "unknown", "good") if level in levels), "unknown")
    reason = " ".join(f"{task}: {each.verdict.text}" for task, each in tasks.items() if each.verdict.level != "good")
    return page.Verdict(f"{learning} of {len(tasks)} tasks are learning well.", reason, _TONES[worst])


def task_sections(
    tasks: Mapping[str, TaskHealth], curve: Sequence[Point], more: Mapping[str, Sequence[Block]] | None = None
) -> list[Section]:
    """Return a section for each task, with its recent scores, its curve, and any `more` blocks of that task.

    One task's verdict is the page's, so only several have verdicts of their own.
    """
    return [
        Section(
            f"Is the model learning {task}?",
            [_figures(health), *_charts(task, health.loss, curve), *(more or {}).get(task, ())],
            _verdict(health) if len(tasks) > 1 else None,
        )
        for task, health in tasks.items()
    ]


def size_charts(curve: Sequence[Point]) -> list[LineChart]:
    """Return the charts of the store's live embedding rows and their bytes."""
    sized = [point for point in curve if point.get("stored") is not None]
    examples = [point["rows"] for point in sized]
    rows = Line("live rows", examples, [point["stored"] for point in sized])
    size = Line("their bytes", examples, [point["bytes"] for point in sized])
    return [
        LineChart("Live embedding rows", _EXAMPLES, Axis("rows", from_zero=True), [rows]),
        LineChart("Bytes of the embedding rows", _EXAMPLES, Axis("bytes", "bytes", from_zero=True), [size]),
    ]


def _verdict(health: TaskHealth) -> page.Verdict:
    return page.Verdict(health.verdict.text, tone=_TONES[health.verdict.level])


def _figures(health: TaskHealth) -> Figures:
    if health.loss == "mse":
        figures = [
            Figure(
                "RMSE", health.rmse, f"Lower is better. Always predicting the mean gives {shown(health.base_rmse)}."
            ),
            Figure("Mean prediction", health.mean_prediction, f"The mean label is {shown(health.label_rate)}."),
        ]
    else:
        base = f"Always predicting the base rate gives {shown(health.base_log_loss)}."
        figures = [
            Figure("AUC", health.auc, "How well it ranks. Guessing gives 0.5, and perfect is 1."),
            Figure("Log-loss", health.log_loss, f"Lower is better. {base}"),
            Figure("Calibration", health.calibration, "Predicted positives over observed ones. 1 is right."),
            Figure("Base rate", health.label_rate, "The share of examples that are positive.", "percent"),
        ]
    return Figures(figures, f"The last {health.rows:,} labelled examples")


def _charts(task: str, loss: str, curve: Sequence[Point]) -> list[LineChart]:
    points = [point for point in curve if task in point.get("tasks", ())]
    examples = [point["rows"] for point in points]
    note = _EACH_POINT
    relearned = [point["rows"] for point in points if point.get("relearned")]
    if relearned:
        note += f" Points from {relearned[0]:,} to {relearned[-1]:,} score too well where --again repeated examples."

    def scores(name: str) -> list[float | None]:
        return [point["tasks"][task].get(name) for point in points]

    def chart(title: str, score: str, reference: str, references: Sequence[float | None]) -> LineChart:
        lines = [Line("the model", examples, scores(score)), Line(reference, examples, references, "reference")]
        return LineChart(f"{title}: {task}", _EXAMPLES, Axis(title), lines, note)

    if loss == "mse":
        return [chart("RMSE", "rmse", "the mean", scores("base_rmse"))]
    return [
        chart("Log-loss", "log_loss", "the base rate", scores("base_log_loss")),
        chart("AUC", "auc", "guessing", [0.5] * len(points)),
    ]
