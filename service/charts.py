"""The charts that several pages draw from runs.

A run is plain data: {"title", "curve": [{"rows", "auc", "log_loss", "stored", ...}], "calibration": [[predicted,
observed]]}. Any key but the title may be absent. A run with "ceiling" is the best that any model could do.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..common.page import Axis, Line, LineChart

Run = Mapping[str, Any]
Point = Mapping[str, Any]

EXAMPLES = Axis("examples", from_zero=True)


def curve_line(name: str, curve: Sequence[Point], key: str, *, is_reference: bool = False) -> Line:
    """Return one key of a curve against the number of examples, through the points that have it."""
    points = [point for point in curve if point.get(key) is not None]
    style = "reference" if is_reference else "line"
    return Line(name, [point["rows"] for point in points], [point[key] for point in points], style)


def over_time(title: str, runs: Sequence[Run], key: str, axis: Axis, note: str = "") -> LineChart:
    lines = [curve_line(run["title"], run.get("curve", ()), key, is_reference=bool(run.get("ceiling"))) for run in runs]
    return LineChart(title, EXAMPLES, axis, lines, note)


def calibration_chart(runs: Sequence[Run], note: str = "", title: str = "Observed click rate") -> LineChart:
    lines = []
    for run in runs:
        pairs = run.get("calibration") or ()
        lines.append(Line(run["title"], [pair[0] for pair in pairs], [pair[1] for pair in pairs], "dots"))
    if highest := max((x for line in lines for x in line.x), default=0):
        lines.append(Line("perfect", [0, highest], [0, highest], "reference"))
    reading = "Examples are grouped by their prediction. Above the dashed line the model predicts too little."
    return LineChart(title, Axis("predicted"), Axis("observed"), lines, f"{reading} {note}".strip())


def soft_bucket_charts(soft_buckets: Mapping[str, Mapping[str, Any]]) -> list[LineChart]:
    """Return a chart for each slot that AutoDis encodes, given what `Network.soft_buckets` returns."""
    charts = []
    for slot, buckets in soft_buckets.items():
        values = buckets["values"]
        lines = [Line(f"bucket {number}", values, shares) for number, shares in enumerate(buckets["shares"], start=1)]
        # Buckets follow the logarithm, so on a linear axis a long tail would squeeze them into one corner.
        x_axis = Axis("the column's value", log=max(values) > 100 * min(values))
        note = "The share of each value's vector that comes from each bucket."
        charts.append(LineChart(f"AutoDis's soft buckets: {slot}", x_axis, Axis("share", "percent"), lines, note))
    return charts
