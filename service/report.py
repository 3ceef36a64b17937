"""Reports: each is one HTML file that opens offline."""

import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
import orjson

from ..common.page import Page
from .old_charts import Run, charts_of
from .rendering import CHART_SCRIPTS, assets, render, render_body

PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"), autoescape=True)


def write_report(path: Path, title: str, summary: str, table: Sequence[Sequence[str]], runs: Sequence[Run]) -> None:
    """`table` starts with its header. The runs are drawn, and are also in the page as JSON."""
    charts = [chart.svg() for chart in charts_of(runs)]
    data = orjson.loads(orjson.dumps(runs))  # turns NaN, which is not JSON, into null
    page = PAGES.get_template("old-report.html").render(
        title=title, summary=summary, table=table, charts=charts, runs=data
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def write_page(path: Path, page: Page) -> None:
    """Write the page, with its styles, its charts and their library, as one file."""
    as_text = json.dumps(page.runs, default=lambda array: array.tolist())
    runs = json.loads(as_text, parse_constant=lambda _: None)  # NaN is not JSON
    html = render("report.html", title=page.title, body=render_body(page), runs=runs, assets=assets(*CHART_SCRIPTS))
    path.write_text(html, encoding="utf-8")
