"""fidstore inspect."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter

from . import options
from .tables import print_table

if TYPE_CHECKING:
    from ..store import Store


def inspect(
    values: Annotated[list[str] | None, Argument(metavar="[COLUMN=VALUE]...", help="A raw row to explain.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    as_json: options.Json = False,
) -> None:
    """Show rows and bytes per slot; or, for raw values, their text, FID, state and remaining life."""
    from ..store import open_store

    if any("=" not in each for each in values or ()):
        raise BadParameter("give each value as COLUMN=VALUE.")
    with open_store(store, name=name) as opened:
        if values:
            _explain(opened, dict(each.split("=", 1) for each in values), as_json)
        else:
            _show_sizes(opened, as_json)


def _explain(store: "Store", row: dict[str, str], as_json: bool) -> None:
    from ..store.explain_row import explain_row

    explanations = explain_row(store, row)
    if as_json:
        print(json.dumps(explanations))
        return
    table = [["slot", "text", "FID", "state", "age, s", "left, s"]]
    for each in explanations:
        text = json.dumps(each["text"])
        table.append([each["slot"], text, each["fid"], each["state"], each["age_seconds"], each["remaining_seconds"]])
    print_table(table)


def _show_sizes(store: "Store", as_json: bool) -> None:
    stats = {"name": store.spec.name, **asdict(store.stats())}
    if as_json:
        print(json.dumps(stats))
        return
    sizes = ["rows", "waiting", "bytes"]
    table = [["slot", *sizes]]
    for region in stats["regions"]:
        table.append([", ".join(region["slots"]), *(region[size] for size in sizes)])
    table.append([f"all of {store.spec.name}", *(stats[size] for size in sizes)])
    print_table(table)
