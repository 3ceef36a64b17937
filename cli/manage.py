"""The commands that look after a store: inspect, apply, export and import."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from . import options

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
    from ..store.compute.explain import explain_row
    from .tables import print_table

    if any("=" not in each for each in values or ()):
        raise BadParameter("give each value as COLUMN=VALUE.")
    with open_store(store, name=name) as opened:
        if values:
            found: Any = explain_row(opened, dict(each.split("=", 1) for each in values))
            table = [["slot", "text", "FID", "state", "age, s", "left, s"]]
            keys = ("fid", "state", "age_seconds", "remaining_seconds")
            table += [[each["slot"], json.dumps(each["text"]), *(each[key] for key in keys)] for each in found]
        else:
            found = {"name": opened.spec.name, **asdict(opened.stats())}
            table = [["slot", "rows", "waiting", "bytes"]]
            regions = [*found["regions"], found | {"slots": [f"all of {found['name']}"]}]
            table += [[", ".join(each["slots"]), *(each[key] for key in table[0][1:])] for each in regions]
    print(json.dumps(found)) if as_json else print_table(table)


def apply(
    file: Annotated[Path | None, Argument(help="The new spec.", show_default=False)] = None,
    spec: Annotated[Path | None, Option(help="The same, as an option.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
) -> None:
    """Change the spec of live data: add or retire a slot, or change a ttl, a min_count or a rate."""
    from ..featurizer import Spec
    from ..store import open_store

    if (path := file or spec) is None:
        raise BadParameter("give the new spec.")
    new = Spec.load(path)
    with open_store(store, name=name or new.name) as opened:
        _keep_the_model_working(opened, {slot for slot, each in new.slots.items() if each.retired})
        changes = opened.apply(Spec.from_dict(new.to_dict() | {"name": opened.spec.name}))
    print("\n".join(f"Changed {change}." for change in changes) or "The store already has this spec.")


def _keep_the_model_working(store: "Store", retired: set[str]) -> None:
    if retired and (blob := store.get_blob("model")):
        from ..ctr.serving.published import Published
        from ..featurizer import InputError

        if read := sorted(retired.intersection(Published.parse(blob.data).design.slots)):
            raise InputError(
                f"The published model reads {', '.join(read)}, so its predictions would stop. "
                f"First run: fidstore train FILE --new-model --hide {','.join(read)}"
            )


def export(
    file: Annotated[Path, Argument(help="The Parquet file to write.")],
    vectors: Annotated[bool, Option("--vectors", help="Write plain vectors, and not the whole namespace.")] = False,
    slot: Annotated[str | None, Option(help="Write the plain vectors of this slot.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
) -> None:
    """Back a whole namespace up, also while it learns; or write its vectors."""
    from ..store import export_store, open_store
    from ..store.backup.vectors import export_vectors

    with open_store(store, name=name) as opened:
        if vectors or slot:
            print(f"Wrote {export_vectors(opened, file, slot):,} vectors.")
        else:
            print(f"Exported {export_store(opened, file):,} rows.")


def import_(
    file: Annotated[Path, Argument(help="An export; or, with --slot, a Parquet file of vectors.")],
    slot: Annotated[str | None, Option(help='Warm-start this slot from vectors and their raw values or "fid".')] = None,
    spec: Annotated[Path | None, Option(help="With --slot: the spec, if the store has none.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    time: Annotated[str | None, Option(help="With --slot, under event time: when the rows were last seen.")] = None,
) -> None:
    """Restore an export as a new namespace, or warm-start a slot from vectors that were learned elsewhere."""
    from ..featurizer import Spec
    from ..store import import_store, open_store
    from ..store.backup.vectors import import_vectors

    if slot is not None:
        with open_store(store, spec and Spec.load(spec), name=name) as opened:
            print(f"Assigned {import_vectors(opened, file, slot, time=time):,} vectors.")
    elif spec or time:
        raise BadParameter("--spec and --time go with --slot. An export has its own.")
    else:
        with import_store(file, store, name=name) as opened:
            print(f"Imported {len(opened):,} rows into {opened.spec.name}.")
