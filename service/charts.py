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
# Names are users' text: no part of one is maths, and each stays text in the SVG.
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
        with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
            figure = Figure(figsize=(5.6, 3.7), layout="constrained")
            axes = figure.subplots()
            drawn = [axes.plot(x, y, style, linewidth=1.5, markersize=4)[0] for _, x, y, style in self.lines]
            axes.set(title=_printable(self.title), xlabel=self.x_label, xscale="log" if self.log_x else "linear")
            axes.grid(alpha=0.25)
            for axis, (_, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
                if high > 1000:
                    axis.set_major_formatter(EngFormatter(sep=""))
                    axis.set_minor_formatter("")
            if any(line.name for line in self.lines):
                names = [_printable(line.name) for line in self.lines]
                figure.legend(drawn, names, loc="outside lower center", ncols=3, frameon=False, fontsize=8)
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]


def _printable(name: str) -> str:
    return (name if name.isprintable() else repr(name))[:60]


def over_time(title: str, runs: Sequence[Run], *keys: str) -> Chart:
    lines = []
    for run in runs:
        for key, style in zip(keys, ("-", "--"), strict=False):
            if points := [point for point in run.get("curve", ()) if point.get(key) is not None]:
                name = run["title"] if len(keys) == 1 else f"{run['title']}, {key}"
                style = "k:" if run.get("ceiling") else style if len(points) > 1 else "o"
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
    lines = [Line(run["title"], *zip(*run["calibration"], strict=True), "o-") for run in runs if run.get("calibration")]  # pyright: ignore
    most = max((max(line.x) for line in lines), default=0)
    return Chart("Observed click rate", "predicted", lines and [*lines, Line("perfect", [0, most], [0, most], "k:")])


def _quality_against_bytes(runs: Sequence[Run]) -> Chart:
    families: dict[str, list[tuple[int, float]]] = {}
    for run in (run for run in runs if run.get("bytes")):
        families.setdefault(run.get("family", run["title"]), []).append((run["bytes"], run["log_loss"]))
    lines = [
        Line(name, [x for x, _ in sorted(dots)], [y for _, y in sorted(dots)], "o-") for name, dots in families.items()
    ]
    return Chart(
        "Log-loss against bytes", "stored bytes", lines if len({x for line in lines for x in line.x}) > 1 else [], True
    )
