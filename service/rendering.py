"""Turns a `Page` into HTML, with the templates in `pages/`.

Styles and scripts are written into the page, and its Content-Security-Policy names them by their hashes. So the page
needs no other file, and nothing else in it can run.
"""

import base64
import hashlib
import re
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import orjson
from markupsafe import Markup

from ..common.display import shown, visible
from ..common.page import Block, LineChart, Page, Table
from .drawing import Drawing

PAGES = Path(__file__).parent / "pages"
CHART_SCRIPTS = ("vendor/chart.js/chart.umd.min.js", "charts.js", "tables.js")
_NUMERIC = re.compile(r"[-+≤>]? ?[0-9]")


class Assets(NamedTuple):
    style: Markup
    scripts: list[Markup]
    policy: str


@cache
def assets(*script_files: str) -> Assets:
    style = _read("style.css")
    scripts = [_read(file) for file in script_files]
    hashes = " ".join(map(_hash, scripts))
    policy = f"default-src 'none'; script-src {hashes}; style-src {_hash(style)}; img-src data:"
    return Assets(style, scripts, f"{policy}; base-uri 'none'; form-action 'none'")


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def render_body(page: Page) -> Markup:
    """Return the page's heading, verdict and sections."""
    return Markup(render("body.html", page=page, drawing=Drawing()))


def _read(file: str) -> Markup:
    return Markup((PAGES / file).read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _grouped(blocks: list[Block]) -> list[tuple[bool, list[Block]]]:
    """Split blocks into runs of charts, which are laid side by side, and runs of the rest."""
    runs = groupby(blocks, lambda block: isinstance(block, LineChart))
    return [(are_charts, list(run)) for are_charts, run in runs]


def _alignments(table: Table) -> list[str]:
    """Return each column's class: "text" if it holds words, and no number or text that starts as a number does."""
    alignments = ["text"]  # the first names the row
    for index in range(1, len(table.columns)):
        values = [row[index] for row in table.rows if row[index] is not None]
        are_words = [isinstance(value, str) and not _NUMERIC.match(value) for value in values]
        alignments.append("text" if values and all(are_words) else "number")
    return alignments


def _as_seen(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PAGES),
    autoescape=True,
    finalize=_as_seen,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    shown=shown,
    grouped=_grouped,
    alignments=_alignments,
    kind=lambda block: type(block).__name__,
    json=lambda data: orjson.dumps(data).decode(),
)
