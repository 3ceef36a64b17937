"""What every mode provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ...common.arrays import Float32Array, Int64Array
from ...common.errors import SpecError, quote
from ...common.options import Options
from ...featurizer import Spec
from ..optimizers import Optimizer
from ..rows import vectors as rows
from ..rows.layout import SHARED, Layout, Region
from ..rows.stored import StoredRows
from ..table.deduplicate import Deduplicated
from ..table.records import Records
from ..types import State


@dataclass(frozen=True)
class Pool:
    """Slots that share `budget` bytes. They have one dim, ttl and dtype. The budget is `share` of the key `where`."""

    spec: Spec
    optimizer: Optimizer
    slots: tuple[str, ...]
    budget: int = 0
    where: str = ""
    share: float = 1

    def setting(self, key: str) -> Any:
        return self.spec.setting(self.slots[0], key)

    def region(self, dim: int, **fields: Any) -> Region:
        retired = all(self.spec.slots[slot].retired for slot in self.slots)
        return Region(SHARED | self.setting("id"), self.slots, dim, 0 if retired else self.setting("ttl"), **fields)

    def require(self, least: int) -> None:
        if self.budget < least:
            raise SpecError(
                f"{self.where}: this is too small for the mode of slot {quote(self.slots[0])}. "
                f"It needs at least {-int(-least // self.share)} bytes."
            )


class Ids(NamedTuple):
    """FIDs, each with a code of its meaning, or 0. `codes` is None if none has one."""

    fids: Int64Array
    codes: Int64Array | None = None

    def part(self, which: Any) -> "Ids":
        return Ids(self.fids[which], None if self.codes is None else self.codes[which])


class Step(NamedTuple):
    """One scheme's share of an update: `merged` is of its keys, and `view` shows those. `noise` seeds rounding.

    Each FID comes once, or in a `coded` mode once for each code, with the sum of its gradients and the count of its
    `occurrences`.
    """

    ids: Ids
    gradients: Float32Array
    occurrences: Int64Array
    merged: Deduplicated
    view: StoredRows
    noise: int

    def learn(self, layout: Layout, gradients: Float32Array, scale: float) -> Records:
        """Step plain rows, given a gradient for each key before merging, and the scale of their initial vectors."""
        return rows.step(layout, self.view, self.merged.sum(gradients), self.merged.occurrences, scale, self.noise)


class Scheme(ABC):
    """A way from FIDs to records, and from records to vectors of the spec's width. It does no I/O."""

    regions: Sequence[Region]

    @abstractmethod
    def keys(self, ids: Ids) -> Int64Array:
        """Return the keys of the records that these FIDs read. A key may come more than once."""

    @abstractmethod
    def read(self, layout: Layout, ids: Ids, view: StoredRows, offsets: Int64Array) -> Float32Array:
        """Return a vector for each FID. `view` and its located `offsets` are of `keys(ids)`."""

    @abstractmethod
    def step(self, layout: Layout, step: Step) -> Records:
        """Return the records of the merged keys after the step."""

    def state(self, ids: Ids, view: StoredRows, offsets: Int64Array) -> State:
        """Say where one FID's vector comes from."""
        return "shared" if (offsets >= 0).any() else "unseen"

    def erase(self, layout: Layout, ids: Ids, merged: Deduplicated, view: StoredRows) -> tuple[Records, int]:
        """Return the records with these FIDs forgotten, and how many were known. Only for an `erasable` mode."""
        raise NotImplementedError

    def remembered_codes(self, ids: Ids, view: StoredRows, offsets: Int64Array) -> Int64Array:
        """Return the code that the records hold for each FID, or else its own. Only for a `coded` mode."""
        raise NotImplementedError


class Mode(Options):
    """A mode's options."""

    budgeted: ClassVar[bool] = True
    erasable: ClassVar[bool] = False
    coded: ClassVar[bool] = False

    @abstractmethod
    def fit(self, pool: Pool) -> Sequence[Scheme]:
        """Return the schemes whose vectors add up to a FID's. The first holds what is private to a FID, if any is."""
