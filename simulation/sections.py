"""The three sections of a simulation's page and of a comparison's: what to pick, whether it learns, what it costs."""

from collections.abc import Callable, Sequence

from ..common.display import Value, shown
from ..common.page import Axis, Block, Column, Figure, Figures, Line, LineChart, Section, Table, Text, Tone, Verdict
from ..ctr.training.verdict import judge
from ..service.charts import calibration_chart, over_time
from .advice import Advice, Rule, against
from .outcome import Outcome, Run

Field = tuple[Column, Callable[[Outcome], Value]]
"""A column of a table that has a row for each outcome, and how to get its cell."""

_TONES: dict[str, Tone] = {"good": "good", "warning": "warning", "bad": "bad", "unknown": "neutral"}
_GROWTH = 1.05  # a table that grew by this factor in the last quarter of its run is still growing
_LOSS_MEANINGS = {
    "log-loss": "The error of the probabilities, each predicted before its example was learned. Lower is better.",
    "RMSE": "The typical error of the values, each predicted before its example was learned. Lower is better.",
}
_AUC = Column("AUC", "The chance that a positive example is ranked above a negative one. Guessing scores 0.5.")
_ROWS = Column(
    "rows", "The live embedding rows after the last example. In a mode with a budget, each may serve many FIDs."
)
_PEAK_BYTES = Column(
    "peak bytes",
    "The most that the live embedding rows took at any point of the curve, and so what to plan for. "
    "The backend's overhead and the dense model come on top.",
)


def outcome_table(advice: Advice, fields: Sequence[Field], title: str = "", also: Sequence[Outcome] = ()) -> Table:
    """Return a table with a row for each outcome, and for those in `also`. The pick's row is marked."""
    outcomes = [*advice.outcomes, *also]
    rows = []
    for outcome in outcomes:
        name = f"{outcome.name} (reference)" if outcome.name in advice.references else outcome.name
        rows.append([name, *(cell(outcome) for _, cell in fields)])
    has_reference = any(outcome.name in advice.references for outcome in outcomes)
    first = Column("run", "A reference is there for comparison, and cannot be picked." if has_reference else "")
    marked = {outcomes.index(advice.pick): "pick"}
    return Table([first, *(column for column, _ in fields)], rows, title, marked)


def pick_section(advice: Advice, notes: Sequence[str] = (), also: Sequence[Outcome] = ()) -> Section:
    loss = advice.loss_name
    fields: list[Field] = [
        (Column(loss, _LOSS_MEANINGS[loss]), lambda outcome: outcome.loss),
        (Column("over the lowest", f"Its {loss} against the lowest of any candidate."), advice.above_lowest),
    ]
    if advice.is_binary:
        fields.append((_AUC, lambda outcome: outcome.scores["all"].auc))
    fields.append((_PEAK_BYTES, lambda outcome: outcome.peak_bytes))
    blocks: list[Block] = [_figures(advice), outcome_table(advice, fields, also=also)]
    if advice.by_budget():
        blocks.append(_budget_table(advice))
    blocks += map(Text, notes)
    sizes = {outcome.peak_bytes for outcome in advice.outcomes}
    if len(sizes) > 1:
        dots = [Line(outcome.name, [outcome.peak_bytes], [outcome.loss], "dots") for outcome in advice.outcomes]
        x = Axis("peak bytes", "bytes", log=max(sizes) > 10 * min(sizes))
        blocks.append(LineChart(f"{_capital(loss)} against bytes", x, Axis(loss), dots, "Down and left is better."))
    return Section("What should I pick?", blocks)


def _figures(advice: Advice) -> Figures:
    pick = advice.pick
    scores = pick.scores["all"]
    base = scores.base_log_loss if advice.is_binary else scores.base_rmse
    figures = [Figure(_capital(advice.loss_name), pick.loss, f"{_capital(_constant(advice))} gives {shown(base)}.")]
    if advice.is_binary:
        figures.append(Figure("AUC", scores.auc, "Guessing gives 0.5, and perfect is 1."))
    figures.append(Figure("Peak size", pick.peak_bytes, f"{pick.run['peak_stored']:,} embedding rows.", "bytes"))
    return Figures(figures, f"The pick: {pick.name}")


def _constant(advice: Advice) -> str:
    return "always predicting the base rate" if advice.is_binary else "always predicting the mean"


def _budget_table(advice: Advice) -> Table:
    loss = advice.loss_name
    budget = "A budget that was tried."
    if advice.rule is not Rule.SMALLEST_BUDGET:
        budget = "The bytes that you can spare at the peak. Each line holds up to the next."
    columns = [
        Column("budget", budget),
        Column("best run", f"The lowest {loss} that fits into the budget."),
        Column(loss),
        Column("over the lowest"),
    ]
    best = advice.by_budget()
    rows = [
        [f"{size:,} bytes", outcome.name, outcome.loss, advice.above_lowest(outcome)] for size, outcome in best.items()
    ]
    return Table(columns, rows, "The pick for each budget", {list(best.values()).index(advice.pick): "pick"})


def learning_section(advice: Advice, tables: Sequence[Block], note: str, also: Sequence[Outcome] = ()) -> Section:
    """`note` says what the charts are the means of."""
    pick = advice.pick
    runs = [outcome.run for outcome in (*advice.outcomes, *also)]
    key = "log_loss" if advice.is_binary else "rmse"
    base_curve = [{"rows": point["rows"], key: point[f"base_{key}"]} for point in pick.run["curve"]]
    base: Run = {"title": _constant(advice), "ceiling": True, "curve": base_curve}
    stretch = f"Each point scores the examples since the one before. {note}"
    charts = [over_time(_capital(advice.loss_name), [*runs, base], key, Axis(advice.loss_name), stretch)]
    if advice.is_binary:
        charts.append(over_time("AUC", runs, "auc", Axis("AUC"), stretch))
        charts.append(calibration_chart(runs, note))
    judged = judge(pick.scores["all"])
    verdict = Verdict(judged.text, f"That is the pick ({pick.name}), over all its examples.", _TONES[judged.level])
    return Section("Is it learning?", [*tables, *charts], verdict)


def cost_section(advice: Advice, note: str) -> Section:
    fields: list[Field] = [
        (_ROWS, lambda outcome: outcome.run["stored"]),
        (Column("bytes", "What they take then, with any FIDs that wait for min_count."), lambda outcome: outcome.bytes),
        (Column("peak rows", "The most at any point of the curve."), lambda outcome: outcome.run["peak_stored"]),
        (_PEAK_BYTES, lambda outcome: outcome.peak_bytes),
    ]
    runs = [outcome.run for outcome in advice.outcomes]
    blocks = [
        outcome_table(advice, fields),
        over_time("Live embedding rows", runs, "stored", Axis("embedding rows", from_zero=True), note),
        over_time("Live bytes", runs, "bytes", Axis("bytes", "bytes", from_zero=True), note),
    ]
    if any(run["curve"][-1]["expired"] for run in runs):
        for key in ("born", "expired"):
            blocks.append(over_time(f"Rows {key} so far", runs, key, Axis("embedding rows", from_zero=True), note))
    return Section("What does it cost?", blocks, _cost_verdict(advice))


def _cost_verdict(advice: Advice) -> Verdict:
    pick = advice.pick
    headline = (
        f"The pick takes {shown(pick.peak_bytes, 'bytes')} at its peak, "
        f"and ends with {pick.run['stored']:,} embedding rows in {shown(pick.bytes, 'bytes')}."
    )
    sentences = []
    largest = max(advice.outcomes, key=lambda outcome: outcome.peak_bytes)
    if largest.peak_bytes > pick.peak_bytes:
        sentences.append(
            f"Its peak is {pick.peak_bytes / largest.peak_bytes:.1%} of the largest run's ({largest.name}), "
            f"and its {advice.loss_name} is {against(pick.loss, largest.loss)} that run's."
        )
    if pick.budget is not None:
        sentences.append(f"Its budget caps it at {shown(pick.budget, 'bytes')}, however many IDs come.")
    elif _is_growing(pick.run):
        sentences.append("It was still growing at the end, so a longer stream needs more.")
    return Verdict(headline, " ".join(sentences))


def _is_growing(run: Run) -> bool:
    last = run["curve"][-1]
    earlier = [point.get("bytes", 0) for point in run["curve"] if point["rows"] <= 0.75 * last["rows"]]
    return last["bytes"] > _GROWTH * max(earlier, default=0)


def means_of(seeds: int) -> str:
    return "One seed." if seeds == 1 else f"Means over {seeds} seeds."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
