"""fidstore apply."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from . import options

if TYPE_CHECKING:
    from ..store import Store


def apply(
    file: Annotated[Path | None, Argument(help="The new spec.", show_default=False)] = None,
    spec: Annotated[Path | None, Option(help="The same, as an option.")] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
) -> None:
    """Change the spec of live data: add or retire a slot, or change a ttl, a min_count or a rate."""
    from ..featurizer import Spec
    from ..store import open_store

    path = file or spec
    if path is None:
        raise BadParameter("give the new spec.")
    new = Spec.load(path)
    with open_store(store, name=name or new.name) as opened:
        _refuse_to_break_the_model(opened, {slot for slot, each in new.slots.items() if each.retired})
        changes = opened.apply(Spec.from_dict(new.to_dict() | {"name": opened.spec.name}))
    print("\n".join(f"Changed {change}." for change in changes) or "The store already has this spec.")


def _refuse_to_break_the_model(store: "Store", retired: set[str]) -> None:
    """Raise if the published model reads a slot that would be retired."""
    if not retired:
        return
    # These import torch, which the other changes do not need.
    from ..ctr.blobs import MODEL_BLOB
    from ..ctr.serving.published import Published
    from ..featurizer import InputError

    blob = store.get_blob(MODEL_BLOB)
    in_use = sorted(retired.intersection(Published.parse(blob.data).design.slots)) if blob else []
    if in_use:
        raise InputError(
            f"The published model reads {', '.join(in_use)}, so its predictions would stop. "
            f"First run: fidstore train FILE --new-model --hide {','.join(in_use)}"
        )
