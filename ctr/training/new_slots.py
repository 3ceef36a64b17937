"""Which slots a published model takes in.

A slot of the spec that the model does not read was either hidden from it, or added after it. The blob "hidden" lists
the first kind, so that only the second is taken in. A model of 0.1.0 has no such list until it is trained again, or
until `fidstore apply` writes one.
"""

from collections.abc import Iterable

import orjson

from ...common.errors import DamagedData
from ...featurizer import Spec
from ...store import Store
from ..blobs import HIDDEN_BLOB
from ..models.custom import is_custom
from ..network.growing import grow
from ..network.network import Design
from ..serving.published import Published


def hidden_blob(spec: Spec, design: Design) -> bytes:
    """Return the blob that says that this model is meant to go without the spec's other slots."""
    return orjson.dumps([name for name in spec.features.names if name not in design.slots])


def added_slots(store: Store, design: Design) -> list[str]:
    """Return the slots that were added to the store's spec after its published model, which has this design.

    A user's class was built for its slots, so it takes in none.
    """
    blob = store.get_blob(HIDDEN_BLOB)
    if blob is None or is_custom(design.model):
        return []
    try:
        known = {*design.slots, *orjson.loads(blob.data)}
    except (ValueError, TypeError):
        raise DamagedData(f'The blob "{HIDDEN_BLOB}" is damaged. Restore the store from a backup.') from None
    return [name for name in store.spec.features.names if name not in known]


def with_new_slots(store: Store, published: Published, slots: Iterable[str] | None = None) -> Published:
    """Return the model grown by those of `slots` that it lacks; by default, by those that were added after it.

    If it lacks none, it is returned as it is.
    """
    wanted = added_slots(store, published.design) if slots is None else store.spec.pick(slots).names
    lacking = [name for name in wanted if name not in published.design.slots]
    return Published(*grow(store.spec, published.design, published.state, lacking)) if lacking else published
