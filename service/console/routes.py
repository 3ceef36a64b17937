"""The console's routes."""

import asyncio
import math
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from ...common.display import visible
from ...common.errors import NoModel
from ...common.page import Figure, Figures, Page, Section
from ...featurizer import Spec
from ...store import Store
from ...store.explain_row import MAX_EXPLAINED
from .. import schemas
from ..access import Access
from ..advice import pick_section
from ..charts import curve_line
from ..commands import training_commands
from ..metrics import Meters
from ..rendering import CHART_SCRIPTS, assets, render, render_body
from ..replies import json_reply
from .cost import cost_section
from .facts import FactReader, Facts
from .loop import learner_figure, loop_section
from .model import model_figures, model_sections, model_verdict


def add_console(api: APIRouter, store: Store, meters: Meters, access: Access, given_model: str | None) -> None:
    reader = FactReader(store, meters, given_model)
    reading = asyncio.Lock()

    async def read_facts() -> Facts:
        async with reading:
            return await run_in_threadpool(reader.read)

    @api.get("/", include_in_schema=False)
    def page() -> Response:
        """It holds no data, so it needs no token."""
        own = assets(*CHART_SCRIPTS, "token.js", "patch.js", "explain.js", "console.js")
        headers = {"content-security-policy": f"{own.policy}; connect-src 'self'; frame-ancestors 'none'"}
        return HTMLResponse(render("console.html", assets=own, max_explained=MAX_EXPLAINED), headers=headers)

    @api.get("/v1/console", include_in_schema=False)
    async def contents(request: Request) -> Response:
        facts = await read_facts()
        commands = training_commands(store, str(request.base_url))
        page = console_page(facts, commands, _advice(facts.spec, store, access))
        body = await run_in_threadpool(render_body, page)
        fields = {"title": visible(page.title), "body": str(body), "slots": _offered_slots(facts.spec)}
        return json_reply(fields, 200, {"cache-control": "no-store"})

    @api.get("/v1/overview")
    async def overview() -> schemas.Overview:
        """The store's size, and rates and latencies since the service started, over all workers."""
        facts = await read_facts()
        median, p99 = (facts.usage.latency.quantile(share) for share in (0.5, 0.99))
        return schemas.Overview(
            name=facts.spec.name,
            columns=list(facts.spec.example_row()),
            stats=facts.size.stats,
            cache_hit_rate=facts.usage.cache_hit_rate,
            row_hit_rate=facts.usage.row_hit_rate,
            median_seconds=None if median == math.inf else median,
            p99_seconds=None if p99 == math.inf else p99,
            history_version=facts.history_version,
        )

    @api.get("/v1/curve", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}})
    async def curve() -> Response:
        """A small picture of the model's log-loss over its examples."""
        facts = await read_facts()
        if not facts.learning.model.version:
            raise NoModel("No trainer has published yet.")
        svg = render("curve.svg", line=curve_line("model", facts.curve, "log_loss"))
        return Response(svg, headers={"content-security-policy": "sandbox"}, media_type="image/svg+xml")


def console_page(facts: Facts, commands: list[str], advice: str) -> Page:
    size = Figure("Size", facts.size.stats.bytes, f"{facts.size.stats.rows:,} embedding rows.", "bytes")
    glance = Section("At a glance", [Figures([*model_figures(facts), learner_figure(facts), size])])
    has_model = facts.learning.model.version > 0
    sections = [glance] if has_model else []
    sections += model_sections(facts, commands, advice)
    if has_model or facts.spec.join_window is not None:
        sections.append(loop_section(facts, commands[1:]))
    sections += [cost_section(facts), pick_section(facts.spec, facts.size.stats)]
    return Page(facts.spec.name, sections, model_verdict(facts))


def _advice(spec: Spec, store: Store, access: Access) -> str:
    """Say what the training commands need."""
    advice = "Put your own log in the place of clicks.csv"
    advice += ", and its label column in the place of click." if spec.label is None else "."
    if store.location is None and access.has_token:
        advice += " Set FIDSTORE_TOKEN to the token that may write."
    return advice


def _offered_slots(spec: Spec) -> list[dict[str, Any]]:
    """Return each slot for Explain, with the column of each value that it needs: its own, or those of its parts."""
    column_of = {feature.name: feature.column for feature in spec.features}
    clock = "the wall clock" if spec.time is None else "event time"
    offered = []
    for feature in spec.features:
        part_of = {column_of[part]: part for part in feature.cross or [feature.name]}
        inputs = [{"column": column, "label": visible(part)} for column, part in part_of.items()]
        offered.append({"name": feature.name, "label": visible(feature.name), "inputs": inputs, "clock": clock})
    return offered
