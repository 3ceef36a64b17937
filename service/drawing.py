"""Turns a chart into what `pages/charts.js` hands to Chart.js."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from ..common.display import visible
from ..common.page import Axis, LineChart
from .colours import Colours


class Drawing:
    """Owns the colours of one page."""

    def __init__(self) -> None:
        self._colours = Colours()

    def describe(self, chart: LineChart) -> dict[str, Any]:
        series = []
        for name, line in zip(_distinct([line.name for line in chart.lines]), chart.lines, strict=True):
            pairs = zip(map(_finite, line.x), map(_finite, line.y), strict=True)
            points = [[x, y] for x, y in pairs if x is not None]
            series.append(
                {
                    "name": name,
                    "colour": self._colours.of(name, is_reference=line.style == "reference"),
                    "style": line.style,
                    "points": points,
                    "empty": all(y is None for _, y in points),
                }
            )
        every_point = [point for each in series for point in each["points"]]
        x_axis = _axis(chart.x, [x for x, _ in every_point])
        y_axis = _axis(chart.y, [y for _, y in every_point])
        return {"x": x_axis, "y": y_axis, "series": series}


def _distinct(names: list[str]) -> list[str]:
    """Number the names that repeat, so that each gets a colour of its own."""
    seen = Counter[str]()
    distinct = []
    for name in map(visible, names):
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _axis(axis: Axis, values: list[float | None]) -> dict[str, Any]:
    known = [value for value in values if value is not None]
    return asdict(axis) | {
        "label": visible(axis.label),
        "log": axis.log and 0 < 10 * min(known, default=0) <= max(known),
        "whole": all(value.is_integer() for value in known),
    }
