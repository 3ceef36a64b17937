"""fidstore import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from . import options


def import_(
    file: Annotated[Path, Argument(help="An export; or, with --slot, a Parquet file of vectors.")],
    slot: Annotated[str | None, Option(help='Warm-start this slot from vectors and their raw values or "fid".')] = None,
    spec: Annotated[Path | None, Option(help="With --slot: the spec, if the store has none.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    time: Annotated[str | None, Option(help="With --slot, under event time: when the rows were last seen.")] = None,
    replace: Annotated[bool, Option("--replace", help="Roll the namespace back to the export, also in use.")] = False,
) -> None:
    """Restore an export, or warm-start a slot from vectors that were learned elsewhere."""
    from ..featurizer import Spec
    from ..store import import_store, open_store
    from ..store.backup.vectors import import_vectors

    if slot is not None and replace:
        raise BadParameter("--replace goes with an export of a whole namespace, not with --slot.")
    if slot is not None:
        with open_store(store, spec and Spec.load(spec), name=name) as opened:
            print(f"Assigned {import_vectors(opened, file, slot, time=time):,} vectors.")
    elif spec or time:
        raise BadParameter("--spec and --time go with --slot. An export has its own.")
    else:
        with import_store(file, store, name=name, replace=replace) as opened:
            print(f"Imported {len(opened):,} rows into {opened.spec.name}.")
