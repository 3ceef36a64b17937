"""Reports: each is one HTML file that opens offline."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import orjson

from .charts import Run, charts_of

PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"), autoescape=True)


def write_report(path: Path, title: str, summary: str, table: Sequence[Sequence[str]], runs: Sequence[Run]) -> None:
    """`table` starts with its header. The runs are drawn, and are also in the page as JSON."""
    charts = [chart.svg() for chart in charts_of(runs)]
    data = orjson.loads(orjson.dumps(runs))  # turns NaN, which is not JSON, into null
    page = PAGES.get_template("report.html").render(title=title, summary=summary, table=table, charts=charts, runs=data)
    path.write_text(page, encoding="utf-8", errors="replace")
