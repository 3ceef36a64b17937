"""fidstore import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options


def import_(
    file: Annotated[Path, Argument(help='Parquet, with a column of vectors and one of raw values or a "fid".')],
    slot: Annotated[str, Option(help="The slot that the vectors are of.")],
    spec: options.OptionalSpec = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    time: Annotated[str | None, Option(help="Under event time: when the rows count as last seen.")] = None,
) -> None:
    """Warm-start a slot from vectors that were learned elsewhere."""
    from ..featurizer import Spec
    from ..store import open_store
    from ..store.vectors import import_vectors

    with open_store(store, spec and Spec.load(spec), name=name) as opened:
        print(f"Assigned {import_vectors(opened, file, slot, time=time):,} vectors.")
