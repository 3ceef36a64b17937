"""fidstore export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from . import options


def export(
    file: Annotated[Path, Argument(help="The Parquet file to write.")],
    vectors: Annotated[bool, Option("--vectors", help="Write plain vectors, and not the whole namespace.")] = False,
    slot: Annotated[str | None, Option(help="Write the plain vectors of this slot.")] = None,
    values: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="With --slot: write each raw value of this file beside its vector. "
            "It has the slot's column, or one value on each line.",
        ),
    ] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
) -> None:
    """Back a whole namespace up, also while it learns; or write its vectors."""
    from ..store import export_store, open_store
    from ..store.backup.values import export_values
    from ..store.backup.vectors import export_vectors

    if values and not slot:
        raise BadParameter("--values needs --slot, to say whose values they are.")
    with open_store(store, name=name) as opened:
        if values and slot:
            written = export_values(opened, file, slot, values)
            note = f" {written.unknown:,} of the values are unknown: they have initial vectors, and known is false."
            print(f"Wrote {written.values:,} vectors.{note if written.unknown else ''}")
        elif vectors or slot:
            print(f"Wrote {export_vectors(opened, file, slot):,} vectors.")
        else:
            print(f"Exported {export_store(opened, file):,} rows.")
