"""Grouping a spec's slots into pools, and dividing the budget between them."""

from collections import defaultdict
from typing import Any

from ...common.errors import SpecError
from ...featurizer import Spec
from ..optimizers import Optimizer
from . import MODES
from .base import Mode, Pool

DEFAULT_BUDGET = 16_000_000


def pools_of(spec: Spec, optimizer: Optimizer) -> list[tuple[Mode, Pool]]:
    """Return each pool with its mode. The order is that of the stored regions, and so must never change.

    1. A slot with a budget of its own is a pool by itself.
    2. All slots of mode `full` are one pool, with no budget.
    3. The other slots share the spec's budget. Those with the same mode, dim, ttl and dtype are one pool, and each pool
       gets a share in proportion to its number of slots.
    """
    pools: list[tuple[Mode, Pool]] = []
    unbudgeted: dict[Mode, list[str]] = defaultdict(list)
    sharing: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for _, name in sorted((slot.id, name) for name, slot in spec.slots.items() if slot.id):
        mode = _checked_mode(spec, name)
        own_budget = spec.slots[name].budget
        if not mode.budgeted:
            unbudgeted[mode].append(name)
        elif own_budget is not None:
            pools.append((mode, Pool(spec, optimizer, (name,), own_budget, f"slots.{name}.budget")))
        else:
            sharing[mode, spec.setting(name, "dim"), spec.setting(name, "ttl"), spec.setting(name, "dtype")].append(
                name
            )
    if spec.budget is not None and not sharing:
        raise SpecError('budget: no slot uses it. Mode "full" keeps a row per FID; choose another mode, or a ttl.')

    for mode, names in unbudgeted.items():
        pools.append((mode, Pool(spec, optimizer, tuple(names))))

    total_budget = DEFAULT_BUDGET if spec.budget is None else spec.budget
    total_slots = sum(map(len, sharing.values()))
    for (mode, *_), names in sharing.items():
        budget = total_budget * len(names) // total_slots
        pools.append((mode, Pool(spec, optimizer, tuple(names), budget, "budget", len(names) / total_slots)))
    return pools


def _checked_mode(spec: Spec, name: str) -> Mode:
    """Return a slot's mode. Raise `SpecError` if the slot has a key that the mode cannot honour."""
    slot = spec.slots[name]
    mode = spec.setting(name, "mode").build(MODES, f"slots.{name}.mode" if slot.mode else "mode")
    if (slot.companions or slot.content) and not mode.coded:
        raise SpecError(f'slots.{name}: "companions" and "content" are for mode "semantic".')
    if not mode.budgeted and slot.budget is not None:
        raise SpecError(f'slots.{name}.budget: mode "full" keeps a row per FID. Choose another mode, or a ttl.')
    if mode.budgeted and (slot.counts or (slot.min_count or 1) > 1):
        key = "counts" if slot.counts else "min_count"
        raise SpecError(f'slots.{name}.{key}: only mode "full" has a row for every FID to count in.')
    return mode
