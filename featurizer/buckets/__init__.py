"""Ways to cut a number into buckets. A new one is a file here and a line in `ENCODERS`."""

from ...common.options import Choice
from .base import Buckets
from .edges import Edges
from .log import Log
from .presence import Presence
from .quantile import Quantile
from .tree import Tree
from .uniform import Uniform

# These encode a number inside the model. `fidstore.ctr.numeric` implements them, and checks their options.
MODEL_ENCODERS = ("raw", "youtube", "mlp", "field", "autodis")

ENCODERS: dict[str, type[Buckets]] = {
    "log": Log,
    "uniform": Uniform,
    "quantile": Quantile,
    "tree": Tree,
    **dict.fromkeys(MODEL_ENCODERS, Presence),
}


def choose_buckets(encoder: Choice, where: str) -> Buckets:
    """Return the buckets that a slot's `encoder` asks for. An error starts with `where`."""
    return Presence() if encoder.kind in MODEL_ENCODERS else encoder.build(ENCODERS, where)


__all__ = ["Buckets", "Edges", "Log", "Quantile", "Tree", "choose_buckets"]
