"""fidstore apply."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from . import options

if TYPE_CHECKING:
    from ..ctr.network.network import Design
    from ..featurizer import Spec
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
        new = Spec.from_dict(new.to_dict() | {"name": opened.spec.name})
        added = [slot for slot in new.features.names if slot not in opened.spec.slots]
        retired = [slot for slot, each in new.slots.items() if each.retired]
        design = _published_design(opened) if added or retired else None
        if design is not None:
            _refuse_to_break_the_model(design, new, added, retired)
            _record_hidden_slots(opened, design)
        changes = opened.apply(new)
    print("\n".join(f"Changed {change}." for change in changes) or "The store already has this spec.")
    if design is not None and added:
        print(
            f"The model will take in {', '.join(added)}, and keep its weights: at once if a live learner is running, "
            "or else when fidstore train next starts. Until then, predictions stay as they are."
        )


def _published_design(store: "Store") -> "Design | None":
    from ..ctr.blobs import MODEL_BLOB
    from ..ctr.serving.published import Published

    blob = store.get_blob(MODEL_BLOB)
    return Published.parse(blob.data).design if blob else None


def _refuse_to_break_the_model(design: "Design", new: "Spec", added: list[str], retired: list[str]) -> None:
    from ..common.errors import InputError, quote
    from ..ctr.network.growing import displaced_slot

    in_use = sorted(set(retired).intersection(design.slots))
    if in_use:
        raise InputError(
            f"The published model reads {', '.join(in_use)}, so its predictions would stop. "
            f"First run: fidstore train FILE --new-model --hide {','.join(in_use)}"
        )
    # A spec that lacks one of the model's slots is refused by the store, with a better message.
    displaced = displaced_slot(new, [slot for slot in design.slots if slot in new.slots], added)
    if displaced is not None:
        raise InputError(
            f"The mlp encoder adds its vector to its first slot, and the model has learned that as {quote(displaced)}. "
            f"Give each new slot of that encoder an id above {new.slots[displaced].id}."
        )


def _record_hidden_slots(store: "Store", design: "Design") -> None:
    """If no trainer has listed the slots that are hidden from the model, do so while there are no new ones."""
    from ..ctr.blobs import HIDDEN_BLOB
    from ..ctr.training.new_slots import hidden_blob

    if store.get_blob(HIDDEN_BLOB) is None:
        store.put_blob(HIDDEN_BLOB, hidden_blob(store.spec, design), guarded=True)
