"""fidstore inspect."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter

from ..common.display import shown
from ..common.page import Column, Table
from . import options
from .tables import print_explained_table, print_table

if TYPE_CHECKING:
    from ..featurizer import Spec
    from ..store import Store

_STATE_COLUMNS = [
    Column("slot"),
    Column("text", "What is hashed: the value, or a number's bucket."),
    Column("FID", "The slot's id, and the hash of that text."),
    Column(
        "state",
        "trained has an embedding row of its own, narrow a short one, and shared reads those of other FIDs too. "
        "unseen, not admitted (below min_count) and expired have none.",
    ),
    Column("age", "The time since its embedding row was last updated or renewed.", "seconds"),
    Column("left", "The time until it is forgotten, unless it is seen again.", "seconds"),
]
_SIZE_MEANINGS = """\
  rows: The live embedding rows. Those past their ttl are left out, even if no sweep has erased them yet.
  waiting: The FIDs that have not reached min_count.
  bytes: What both take, without the backend's overhead."""


def inspect(
    values: Annotated[list[str] | None, Argument(metavar="[COLUMN=VALUE]...", help="A raw row to explain.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Show live rows and bytes per slot; or, for raw values, their FID, state, remaining life and counts."""
    from ..store import open_store

    if any("=" not in each for each in values or ()):
        raise BadParameter("give each value as COLUMN=VALUE.")
    with open_store(store, name=name) as opened:
        if values:
            _explain(opened, dict(each.split("=", 1) for each in values), as_json)
        else:
            _show_sizes(opened, as_json)


def _explain(store: "Store", row: dict[str, str], as_json: bool) -> None:
    from ..store.explain_row import MAX_EXPLAINED, explain_row

    explanations = explain_row(store, row)
    for slot, count in Counter(each["slot"] for each in explanations).items():
        if count == MAX_EXPLAINED:
            print(f"At most the first {MAX_EXPLAINED} values of {shown(slot)} are shown.", file=sys.stderr)
    if as_json:
        tasks = [target.name for target in store.spec.targets]
        print(json.dumps([each | {"task_counts": _counts_by_task(each, tasks)} for each in explanations]))
        return
    rows = [
        [
            each["slot"],
            _quoted(each["text"]),
            each["fid"],
            each["state"],
            each["age_seconds"],
            each["remaining_seconds"],
        ]
        for each in explanations
    ]
    print_explained_table(Table(_STATE_COLUMNS, rows))
    if any(each["counts"] for each in explanations):
        print()
        print_explained_table(_counts_table(store.spec, explanations))


def _quoted(text: str | None) -> str:
    """Quotes show a value's outer spaces. A cross is made from hashes, and has no text."""
    return "-" if text is None else json.dumps(text, ensure_ascii=False)


def _counts_by_task(explanation: dict[str, Any], tasks: list[str]) -> dict[str, list[list[float]]]:
    """Return each task's shows and clicks, one of each for each half-life. Counts need no task in the spec."""
    counts = explanation["counts"]
    if counts is None:
        return {}
    return dict(zip(tasks or ["label"], counts if len(tasks) > 1 else [counts], strict=True))


def _counts_table(spec: "Spec", explanations: list[dict[str, Any]]) -> Table:
    tasks = [target.name for target in spec.targets]
    rows = []
    for each in explanations:
        for task, (shows, clicks) in _counts_by_task(each, tasks).items():
            cells = [f"{positive:,.1f} / {labelled:,.1f}" for labelled, positive in zip(shows, clicks, strict=True)]
            rows.append([each["slot"], _quoted(each["text"]), task, *cells])
    headings = ["slot", "text", "task", *(f"half-life {half_life:,.0f}" for half_life in spec.half_lives)]
    note = (
        "Positives / labelled examples; for a task with a squared loss, the sum of its values / labelled examples. "
        "Both halve each time that the slot has learned a half-life of values."
    )
    return Table(list(map(Column, headings)), rows, "Counts", note=note)


def _show_sizes(store: "Store", as_json: bool) -> None:
    stats = {"name": store.spec.name, **asdict(store.live_stats())}
    if as_json:
        print(json.dumps(stats))
        return
    sizes = ["rows", "waiting", "bytes"]
    table = [["slot", *sizes]]
    for region in stats["regions"]:
        table.append([", ".join(region["slots"]), *(region[size] for size in sizes)])
    table.append([f"all of {store.spec.name}", *(stats[size] for size in sizes)])
    print_table(table)
    print(_SIZE_MEANINGS, file=sys.stderr)
