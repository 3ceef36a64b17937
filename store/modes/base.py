"""The interfaces of a mode.

    Mode     the options written in a spec, such as `{ kind = "qr", parts = 3 }`
    Pool     the slots that use one mode together, and their budget of bytes
    Scheme   a mode fitted to a pool: it maps FIDs to keys, records to vectors, and gradients to new records

`mode.fit(pool)` gives one or more schemes. A FID's vector is the sum of what they read for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ...common.arrays import Float32Array, Int64Array
from ...common.errors import SpecError, quote
from ...common.options import Options
from ...featurizer import Spec
from ..optimizers import Optimizer
from ..rows import vectors
from ..rows.layout import SHARED, Layout, Region
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated
from ..table.records import Records
from ..types import State


@dataclass(frozen=True)
class Pool:
    """Slots that share `budget` bytes, and have the same dim, ttl and dtype.

    The slots of mode `full` are a pool too, but have no budget and may differ.
    """

    spec: Spec
    optimizer: Optimizer
    slots: tuple[str, ...]
    budget: int = 0
    budget_key: str = ""  # the key of the spec that the budget comes from, for error messages
    budget_share: float = 1  # how much of that key's bytes this pool gets

    def setting(self, key: str) -> Any:
        """Return a setting of the pool's first slot."""
        return self.spec.setting(self.slots[0], key)

    def region(self, dim: int, **fields: Any) -> Region:
        """Return the pool's shared region. `fields` are those of `Region`."""
        retired = all(self.spec.slots[slot].retired for slot in self.slots)
        ttl = 0 if retired else self.setting("ttl")
        return Region(SHARED | self.setting("id"), self.slots, dim, ttl, **fields)

    def require_bytes(self, needed: int) -> None:
        """Raise `SpecError` if the budget is less than `needed`."""
        if self.budget < needed:
            smallest_setting = -int(-needed // self.budget_share)  # rounded up
            raise SpecError(
                f"{self.budget_key}: this is too small for the mode of slot {quote(self.slots[0])}. "
                f"It needs at least {smallest_setting} bytes."
            )


class CodedFids(NamedTuple):
    """FIDs, each with its semantic code, or 0 if it has none. `codes` is None if no FID has one."""

    fids: Int64Array
    codes: Int64Array | None = None

    def part(self, which: Any) -> "CodedFids":
        """Select FIDs by a slice or by indices."""
        return CodedFids(self.fids[which], None if self.codes is None else self.codes[which])


class Step(NamedTuple):
    """One scheme's share of an update."""

    ids: CodedFids  # each FID once; in a `coded` mode, once for each code that it came with
    gradients: Float32Array  # (FIDs, width), summed over each FID's occurrences
    occurrences: Int64Array  # (FIDs,)
    distinct: Deduplicated  # of `scheme.keys(ids)`
    stored: StoredRows  # of `distinct.keys`
    rounding_seed: int  # for stochastic rounding to float16; it differs with each update

    def step_rows(self, layout: Layout, key_gradients: Float32Array, init_scale: float) -> Records:
        """Step ordinary embedding rows, given a gradient for each of `scheme.keys(ids)`. Return their new records."""
        summed = self.distinct.sum(key_gradients)
        return vectors.step(layout, self.stored, summed, self.distinct.occurrences, init_scale, self.rounding_seed)


class Scheme(ABC):
    """Maps FIDs to keys, and the records of those keys to vectors. It does no I/O, and never changes once made."""

    regions: Sequence[Region]

    @abstractmethod
    def keys(self, ids: CodedFids) -> Int64Array:
        """Return the keys of the records that these FIDs read. A key may occur more than once."""

    @abstractmethod
    def read(self, layout: Layout, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Float32Array:
        """Return (FIDs, width) vectors. `stored` is of `keys(ids)`, and `offsets` come from `stored.locate`."""

    @abstractmethod
    def step(self, layout: Layout, step: Step) -> Records:
        """Return the new records of `step.distinct.keys`, in that order."""

    def state(self, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> State:
        """Say where the vector of a single FID comes from, for `explain`."""
        return "shared" if (offsets >= 0).any() else "unseen"

    def erase(self, layout: Layout, ids: CodedFids, distinct: Deduplicated, stored: StoredRows) -> tuple[Records, int]:
        """Return the records that erase these FIDs, and how many of the FIDs were known. For an `erasable` mode."""
        raise NotImplementedError

    def remembered_codes(self, ids: CodedFids, stored: StoredRows, offsets: Int64Array) -> Int64Array:
        """Return each FID's stored code or, if it has none, the code that it came with. For a `coded` mode."""
        raise NotImplementedError


class Mode(Options):
    """A mode's options."""

    budgeted: ClassVar[bool] = True  # whether its size is fixed by a budget
    erasable: ClassVar[bool] = False  # whether one FID can be erased
    coded: ClassVar[bool] = False  # whether it uses semantic codes

    @abstractmethod
    def fit(self, pool: Pool) -> Sequence[Scheme]:
        """Return the schemes for a pool. If any of them holds data private to a FID, it must be the first."""
