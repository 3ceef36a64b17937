"""Turns a chart into what `pages/charts.js` hands to Chart.js, and gives each name on a page its colour."""

import colorsys
import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from ..common.display import shown, visible
from ..common.page import Axis, BarChart, LineChart

_PALETTE = "#2563eb #ea580c #16a34a #9333ea #dc2626 #0891b2 #ca8a04 #db2777 #7c4a21 #84cc16 #1e3a8a #14b8a6"
_GREYS = "#64748b #111827 #a8b1bf"  # for references
_GOLDEN_TURN = (3 - math.sqrt(5)) / 2  # hues this far apart never repeat


class Drawing:
    """Owns the colours of one page: a name keeps the colour that it was first given, and no two names share one."""

    def __init__(self) -> None:
        self._colours: dict[str, str] = {}
        self._palette = _PALETTE.split()
        self._greys = _GREYS.split()

    def describe(self, chart: LineChart | BarChart) -> dict[str, Any]:
        return self._lines(chart) if isinstance(chart, LineChart) else self._bars(chart)

    def _lines(self, chart: LineChart) -> dict[str, Any]:
        series = []
        for name, line in zip(_distinct([line.name for line in chart.lines]), chart.lines, strict=True):
            pairs = zip(map(_finite, line.x), map(_finite, line.y), strict=True)
            points = [[x, y] for x, y in pairs if x is not None]
            series.append(
                {
                    "name": name,
                    "colour": self._colour(name, is_reference=line.style == "reference"),
                    "style": line.style,
                    "points": points,
                    "empty": all(y is None for _, y in points),
                }
            )
        every_point = [point for each in series for point in each["points"]]
        x_axis = _axis(chart.x, [x for x, _ in every_point])
        y_axis = _axis(chart.y, [y for _, y in every_point])
        return {"kind": "lines", "x": x_axis, "y": y_axis, "series": series}

    def _bars(self, chart: BarChart) -> dict[str, Any]:
        series = []
        for name, bar in zip(_distinct([bar.name for bar in chart.bars]), chart.bars, strict=True):
            value = _finite(bar.value)
            series.append(
                {
                    "name": name,
                    "colour": self._colour(name),
                    "value": value,
                    "text": shown(bar.value, chart.axis.unit),
                    "empty": value is None,
                }
            )
        return {"kind": "bars", "x": _axis(chart.axis, [each["value"] for each in series]), "series": series}

    def _colour(self, name: str, *, is_reference: bool = False) -> str:
        if name not in self._colours:
            unused = self._greys if is_reference and self._greys else self._palette
            self._colours[name] = unused.pop(0) if unused else self._new_colour()
        return self._colours[name]

    def _new_colour(self) -> str:
        step = len(self._colours)
        taken = {*self._colours.values(), *self._greys}
        while True:
            lightness = 0.28 + 0.24 * (step * math.sqrt(2) % 1)
            channels = colorsys.hls_to_rgb(step * _GOLDEN_TURN % 1, lightness, 0.7)
            colour = "#" + bytes(round(255 * channel) for channel in channels).hex()
            if colour not in taken:
                return colour
            step += 1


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
