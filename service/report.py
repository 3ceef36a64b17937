"""Reports: each is one HTML file that opens offline."""

import json
from pathlib import Path

from ..common.page import Page
from .rendering import CHART_SCRIPTS, assets, render, render_body


def write_page(path: Path, page: Page) -> None:
    """Write the page, with its styles, its charts and their library, as one file."""
    as_text = json.dumps(page.runs, default=lambda array: array.tolist())
    runs = json.loads(as_text, parse_constant=lambda _: None)  # NaN is not JSON
    html = render("report.html", title=page.title, body=render_body(page), runs=runs, assets=assets(*CHART_SCRIPTS))
    path.write_text(html, encoding="utf-8")
