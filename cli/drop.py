"""fidstore drop."""

from typing import Annotated

from typer import Option

from . import options


def drop(
    name: Annotated[str, Option(help="The namespace to delete.", show_default=False)],
    store: options.StoreUrl = options.DEFAULT_STORE,
) -> None:
    """Delete a namespace for good, with its embedding rows and its model. Export it first if you may want it back."""
    from ..store import drop_store

    drop_store(store, name)
    print(f"Dropped {name}.")
