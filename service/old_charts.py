"""Every chart of the reports and the console, as SVG.

A run is plain data: {"title", "curve": [{"rows", "auc", "log_loss", "stored", "bytes", "born", "expired"}],
"calibration": [[predicted, observed]], "soft_buckets": {slot: {"scores", "shares"}}}.
Any key but the title may be absent.
"""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

Run = dict[str, Any]

_MOST_SLOTS = 16
_REFERENCE_STYLE = "k:"  # black dots, for what a perfect model would do
# Names come from users, so a $ in one must not start a formula. They are written to the SVG as text, not as outlines.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
_LOCK = threading.Lock()  # matplotlib's settings are global


class Line(NamedTuple):
    name: str
    x: Sequence[Any]
    y: Sequence[Any]
    style: str = "-"


class Chart(NamedTuple):
    title: str
    x_label: str
    lines: list[Line]
    log_x: bool = False

    def svg(self) -> str:
        """Return an <svg> element, without the XML prologue."""
        file = io.StringIO()
        with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
            no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            self._figure().savefig(file, format="svg", metadata=no_metadata)
        document = file.getvalue()
        return document[document.index("<svg") :]

    def _figure(self) -> Figure:
        figure = Figure(figsize=(5.6, 3.7), layout="constrained")
        axes = figure.subplots()
        drawn = [axes.plot(line.x, line.y, line.style, linewidth=1.5, markersize=4)[0] for line in self.lines]
        axes.set(title=_printable(self.title), xlabel=self.x_label, xscale="log" if self.log_x else "linear")
        axes.grid(alpha=0.25)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_view_interval()[1] > 1000:
                axis.set_major_formatter(EngFormatter(sep=""))
                axis.set_minor_formatter("")
        if any(line.name for line in self.lines):
            names = [_printable(line.name) for line in self.lines]
            figure.legend(drawn, names, loc="outside lower center", ncols=3, frameon=False, fontsize=8)
        return figure


def _printable(name: str) -> str:
    return (name if name.isprintable() else repr(name))[:60]


def over_time(title: str, runs: Sequence[Run], *keys: str) -> Chart:
    """Chart one or two keys of each run's curve against the number of examples. The second key is dashed."""
    lines = []
    for run in runs:
        for key, style in zip(keys, ("-", "--"), strict=False):
            points = [point for point in run.get("curve", ()) if point.get(key) is not None]
            if not points:
                continue
            if run.get("ceiling"):
                style = _REFERENCE_STYLE
            elif len(points) == 1:
                style = "o"
            name = run["title"] if len(keys) == 1 else f"{run['title']}, {key}"
            lines.append(Line(name, [point["rows"] for point in points], [point[key] for point in points], style))
    return Chart(title, "examples", lines)


def charts_of(runs: Sequence[Run]) -> Iterator[Chart]:
    """Yield each chart that these runs have the data for."""
    found = [
        over_time("Log-loss", runs, "log_loss"),
        over_time("AUC", runs, "auc"),
        _calibration(runs),
        _quality_against_bytes(runs),
        over_time("Stored rows", runs, "stored"),
        over_time("Stored bytes", runs, "bytes"),
        over_time("Rows born and expired so far", runs[:4], "born", "expired"),
    ]
    yield from (chart for chart in found if chart.lines)
    soft = [(slot, buckets) for run in runs for slot, buckets in run.get("soft_buckets", {}).items()]
    for slot, buckets in soft[:_MOST_SLOTS]:
        lines = [Line("", buckets["scores"], shares) for shares in buckets["shares"]]
        yield Chart(f"AutoDis's soft buckets: {slot}", "standard score of the signed logarithm", lines)


def _calibration(runs: Sequence[Run]) -> Chart:
    lines = [_dots(run["title"], run["calibration"]) for run in runs if run.get("calibration")]
    if lines:
        highest = max(max(line.x) for line in lines)
        lines.append(Line("perfect", [0, highest], [0, highest], _REFERENCE_STYLE))
    return Chart("Observed click rate", "predicted", lines)


def _quality_against_bytes(runs: Sequence[Run]) -> Chart:
    """Draw a line for each family of runs, such as one mode at several budgets. Runs of one size have no chart."""
    families: dict[str, list[tuple[int, float]]] = {}
    for run in runs:
        if run.get("bytes"):
            families.setdefault(run.get("family", run["title"]), []).append((run["bytes"], run["log_loss"]))
    lines = [_dots(name, sorted(points)) for name, points in families.items()]
    sizes = {size for line in lines for size in line.x}
    return Chart("Log-loss against bytes", "stored bytes", lines if len(sizes) > 1 else [], log_x=True)


def _dots(name: str, points: Sequence[Sequence[Any]]) -> Line:
    return Line(name, [x for x, _ in points], [y for _, y in points], "o-")
