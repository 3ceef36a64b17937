"""fidstore export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options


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
