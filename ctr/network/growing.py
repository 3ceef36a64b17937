"""Growing a trained network, so that it reads more slots and still predicts what it did.

A new slot may fall anywhere among the old ones, and so may its dense features. Each position along an array's axis
therefore gets a key that says what it stands for, such as ("shows", "user", 0), and old values move to the position
that has their key. Whatever is new has no effect at first:

- The weights that read a new input, and the output weights of a new encoder, start at zero.
- The new slot's vectors fade in (`fade_in.py`).
- The linear and pairwise terms are means over the slots, so their weights rise by as much as the terms shrink.

The `mlp` encoder is the one exception: see `displaced_slot`.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...common.errors import InputError, quote
from ...featurizer import Spec
from ..numeric import choose_encoder
from ..numeric.base import Encoder
from ..numeric.groups import encoder_groups
from . import block_diagonal
from .core import LinearCore
from .fade_in import FADE_IN_EXAMPLES
from .last_layer import NewtonHeads
from .network import Design, Network
from .state import State, load_hessians, prefixed, under

if TYPE_CHECKING:
    from torch import nn

_MEAN_TERMS = {
    "lr": 1,
    "fm": 2,
    "deepfm": 2,
    "dcn": 1,
    "din": 1,
}  # how many of a model's first terms are means over the slots

Positions = Sequence[int]


class _Source(NamedTuple):
    """Where an array of the wider core comes from.

    `start` has the first values. If the old core has the array, as `name`, `positions` places it along each axis.
    """

    start: np.ndarray
    name: str | None = None
    positions: Sequence[Positions] = ()


def grow(spec: Spec, design: Design, state: State, added: Iterable[str], seed: int = 0) -> tuple[Design, State]:
    """Return the design and the `Trainer.state()` of a network that also reads the `added` slots.

    The old `resume_state()` does not fit it. `seed` gives a new encoder its inner weights.
    """
    slots = list(spec.pick([*design.slots, *added]).names)
    old = _Inputs(spec, design, seed)
    new = _Inputs(spec, design.model_copy(update={"slots": slots}), seed)
    old.network.restore(under("network.", state))  # this checks that the state fits
    load_hessians(old.heads.hessians(), state)

    grown = {
        name: array for name, array in state.items() if not name.startswith(("network.", "last_layer.", "learner."))
    }
    grown |= prefixed("network.", _grow_statistics(old, new, under("network.", state)))
    _grow_last_layer(old, new)
    grown |= prefixed("network.", new.heads.weights()) | prefixed("last_layer.", new.heads.hessians())
    if not isinstance(new.network.core, LinearCore):
        grown |= _grow_core(old, new, state)
    return new.network.design, grown


def displaced_slot(spec: Spec, slots: Sequence[str], added: Sequence[str]) -> str | None:
    """Return the old slot that would lose the `mlp` encoder's vector to an added slot, if any would.

    That encoder adds one vector to the first of its slots. If the vector moves, the predictions change.
    """
    first_slots: dict[Encoder, str] = {}
    for name in spec.pick([*slots, *added]).names:
        choice = spec.slots[name].encoder
        if choice is not None and choice.kind == "mlp":
            first = first_slots.setdefault(choose_encoder(choice, f"slots.{name}.encoder"), name)
            if first in added and name in slots:
                return name
    return None


class _Inputs:
    """A network, with a key for each of its inputs."""

    def __init__(self, spec: Spec, design: Design, seed: int) -> None:
        if design.model not in _MEAN_TERMS:
            raise InputError(f"The model {quote(design.model)} cannot take in a slot. Replace it with --new-model.")
        self.network = Network(spec, design, seed=seed)
        empty = self.network.featurizer([])
        self.slots = empty.slots
        self.numbers = empty.number_slots
        groups = encoder_groups(spec, empty)
        self.encoded = {group.encoder: [self.slots[index] for index in group.slots] for group in groups}

        is_counted = len(self.network.statistics()["count_centre"]) > 0
        shape = self.network.shape
        kinds = ["shows", *range(shape.tasks)]
        self.counts = list(product(kinds, self.slots, range(len(spec.half_lives)))) if is_counted else []
        self.dense: list[Hashable] = [*self.counts]
        for encoder, slots in self.encoded.items():
            self.dense += _dense_feature_keys(encoder, slots)
        matches = [("match", self.slots[each.sequence]) for each in shape.attended]
        read = [*(self.dense[column] for column in shape.thinned), *self.dense[shape.thinned.stop :]]
        self.flat = [*product([*self.slots, *matches], range(shape.dim)), *read]
        assert isinstance(self.network.last_layer, NewtonHeads)
        self.heads = self.network.last_layer
        inputs = [*self.dense, "bias", *range(self.network.core.terms * shape.tasks)]
        self.head_inputs = [[inputs[column] for column in columns] for columns in self.heads.columns]

    def encoders_with_weights(self) -> list[Encoder]:
        """Return them in the order of the core's `encoders`."""
        return [encoder for encoder in self.encoded if encoder.module(1, 1) is not None]


def _dense_feature_keys(encoder: Encoder, slots: list[str]) -> list[Hashable]:
    """A feature belongs to the slot that makes it NaN by being missing."""
    one_missing = np.diag(np.full(len(slots), np.nan, np.float32))
    belongs = np.isnan(encoder.dense_features(one_missing))
    ranks = belongs.cumsum(axis=1)
    return [(encoder, slots[slot], int(ranks[slot, feature])) for feature, slot in np.argwhere(belongs.T)]


def _positions(old: Sequence[Hashable], new: Sequence[Hashable]) -> Positions:
    """Return the position in `new` of each key in `old`."""
    position_of = {key: position for position, key in enumerate(new)}
    return [position_of[key] for key in old]


def _placed(old: np.ndarray, start: np.ndarray, positions: Sequence[Positions]) -> np.ndarray:
    """Return a copy of `start`, with `old` at these positions along each axis."""
    array = start.copy()
    array[np.ix_(*positions)] = old
    return array


def _grow_statistics(old: _Inputs, new: _Inputs, state: State) -> State:
    before = old.network.statistics()
    start = new.network.statistics()
    full_at = np.full(len(new.slots), old.network.base_rate.rows + FADE_IN_EXAMPLES, np.int64)
    full_at[_positions(old.slots, new.slots)] = state.get("full_at", 0)
    numbers = _positions(old.numbers, new.numbers)
    return before | {
        "number_moments": _placed(before["number_moments"], start["number_moments"], [range(3), numbers]),
        "count_centre": _placed(before["count_centre"], start["count_centre"], [_positions(old.counts, new.counts)]),
        "full_at": full_at,
    }


def _grow_last_layer(old: _Inputs, new: _Inputs) -> None:
    """Fill in the new network's last layer."""
    mean_terms = range(_MEAN_TERMS[old.network.design.model] * old.network.shape.tasks)
    for task, (before, after) in enumerate(zip(old.heads.layers, new.heads.layers, strict=True)):
        keys = old.head_inputs[task]
        shrinkage = np.array([len(old.slots) / len(new.slots) if key in mean_terms else 1 for key in keys], np.float32)
        positions = _positions(keys, new.head_inputs[task])
        after.weights[positions] = before.weights / shrinkage
        block_diagonal.copy_entries(before.hessian, after.hessian, np.asarray(positions), shrinkage)


def _grow_core(old: _Inputs, new: _Inputs, state: State) -> State:
    """Grow the layers that predict and, if the state has them, the learner's working copy and Adam's moments."""
    sources = _model_sources(old, new) | _encoder_sources(old, new)
    has_learner = bool(under("learner.", state)) or not _parameter_names(old.network)
    prefixes = ["network.core.", "learner.layers."] if has_learner else ["network.core."]
    grown: State = {}
    for prefix, (name, source) in product(prefixes, sources.items()):
        if source.name is None:
            grown[prefix + name] = source.start.copy()
        else:
            grown[prefix + name] = _placed(state[prefix + source.name], source.start, source.positions)
    if not has_learner:
        return grown

    old_parameters = _parameter_names(old.network)
    for index, name in enumerate(_parameter_names(new.network)):
        source = sources[name]
        means = np.zeros_like(source.start)
        squares = np.zeros_like(source.start)
        steps = np.zeros((), np.float32)
        if source.name is not None:
            old_index = old_parameters.index(source.name)
            old_squares = state[f"learner.squares.{old_index}"]
            means = _placed(state[f"learner.means.{old_index}"], means, source.positions)
            # Adam corrects for a start at zero only in its first steps. Later, a zero here would make huge steps.
            squares = _placed(old_squares, np.full_like(squares, old_squares.mean()), source.positions)
            steps = state[f"learner.steps.{old_index}"]
        grown |= {f"learner.means.{index}": means, f"learner.squares.{index}": squares, f"learner.steps.{index}": steps}
    return grown


def _parameter_names(network: Network) -> list[str]:
    """Return them in the order in which Adam numbers them."""
    from .deep import DeepCore  # imports torch

    core = network.core
    return [name for name, _ in core.layers.named_parameters()] if isinstance(core, DeepCore) else []


def _model_sources(old: _Inputs, new: _Inputs) -> dict[str, _Source]:
    """An axis of a model that grows runs along its flat input, or along the coordinates of one or two vectors."""
    before = old.network.core.state()
    old_dim = old.network.shape.dim
    new_dim = new.network.shape.dim
    grown_axes = {
        (old_dim - 1, new_dim - 1): range(old_dim - 1),  # of `PairwiseTerm`
        (2 * old_dim + 1, 2 * new_dim + 1): [*range(old_dim), *range(new_dim, new_dim + old_dim), 2 * new_dim],
        (len(old.flat), len(new.flat)): _positions(old.flat, new.flat),
    }
    sources = {}
    for name, fresh in new.network.core.state().items():
        if name.startswith("model."):
            sizes = zip(before[name].shape, fresh.shape, strict=True)
            positions = [range(size) if size == new_size else grown_axes[size, new_size] for size, new_size in sizes]
            sources[name] = _Source(np.zeros_like(fresh), name, positions)
    return sources


def _encoder_sources(old: _Inputs, new: _Inputs) -> dict[str, _Source]:
    before = old.network.core.state()
    fresh_state = new.network.core.state()
    old_encoders = old.encoders_with_weights()
    sources = {}
    for index, encoder in enumerate(new.encoders_with_weights()):
        slot_axes = _axes_that_differ(encoder.module(1, 1), encoder.module(2, 1))
        dim_axes = _axes_that_differ(encoder.module(1, 1), encoder.module(1, 2))
        for name, fresh in under(f"encoders.{index}.", fresh_state).items():
            is_output = name in dim_axes
            if encoder not in old_encoders:
                source = _Source(np.zeros_like(fresh) if is_output else fresh)
            else:
                old_name = f"encoders.{old_encoders.index(encoder)}.{name}"
                positions: list[Positions] = [range(size) for size in before[old_name].shape]
                if name in slot_axes:
                    positions[slot_axes[name]] = _positions(old.encoded[encoder], new.encoded[encoder])
                mixes_slots = slot_axes.get(name, 0) > 0  # otherwise each slot has weights of its own
                source = _Source(np.zeros_like(fresh) if is_output or mixes_slots else fresh, old_name, positions)
            sources[f"encoders.{index}.{name}"] = source
    return sources


def _axes_that_differ(one: "nn.Module | None", other: "nn.Module | None") -> dict[str, int]:
    """Return, for each array whose shape differs between two modules, the axis along which it does."""
    assert one is not None and other is not None
    others = other.state_dict()
    return {
        name: axis
        for name, tensor in one.state_dict().items()
        for axis in range(tensor.ndim)
        if tensor.shape[axis] != others[name].shape[axis]
    }
