"""What a store's calls take and return, beyond arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..common.arrays import Float32Array, Float64Array, Int64Array


@dataclass(frozen=True)
class Mark:
    """How far a run of updates has come. It is committed with an update, so a killed writer knows where to go on.

    An update whose `sequence` is not past the stored one of the same `run` is a repeat, and changes nothing.
    """

    run: str
    sequence: int
    note: str = ""


class Lookup(NamedTuple):
    """What `Store.read` found. If there is a `renew`, call it before using the vectors: it commits, and may block."""

    vectors: Float32Array
    counts: Float32Array | None
    renew: Callable[[], None] | None = None


class Update(NamedTuple):
    """A checked update. `labels` and `weights` have one value per FID."""

    fids: Int64Array
    codes: Int64Array | None
    gradients: Float32Array
    request_id: str
    labels: Float32Array | None
    weights: Float32Array | None
    times: Float64Array | None
    mark: Mark | None
    fence: int | None

    def part(self, which: Any) -> "Update":
        """Return one shard's share. Labels and weights have been tallied by then."""
        codes = None if self.codes is None else self.codes[which]
        return self._replace(
            fids=self.fids[which], codes=codes, gradients=self.gradients[which], labels=None, weights=None
        )


@dataclass(frozen=True)
class Applied:
    """What a write did. If `repeated`, it had been applied before, and nothing changed now."""

    request_id: str
    repeated: bool
    fids: int
    rows_created: int


@dataclass(frozen=True)
class RegionStats:
    """The rows of one slot, or of a pool that slots share.

    `waiting` FIDs have not reached `min_count`. `expired` is how many rows sweeps have erased so far.
    """

    slots: list[str]
    rows: int
    waiting: int
    expired: int
    bytes: int


@dataclass(frozen=True)
class Stats:
    """`bytes` counts keys and records, without the backend's overhead. `clock` is in Unix seconds.

    On a Cluster, `partial_mark` is that of an update which has reached some shards and not yet all.
    """

    rows: int
    waiting: int
    bytes: int
    clock: float
    mark: Mark | None
    partial_mark: Mark | None
    fence: int
    regions: list[RegionStats]


State = Literal["trained", "narrow", "shared", "unseen", "not admitted", "expired"]


@dataclass(frozen=True)
class Explanation:
    """Why a FID has its vector. `narrow` is a tiered mode's lesser row, and `shared` rows that other FIDs have too.

    The age is since its row was last updated or renewed. `occurrences` are those so far of a FID not admitted.
    """

    fid: str
    slot: str
    mode: str
    state: State
    age_seconds: float | None
    remaining_seconds: float | None
    occurrences: int | None
    counts: list[list[float]] | None
    vector: list[float]


class Blob(NamedTuple):
    """Versions count from 1. `tag` is a digest, which tells two blobs apart even if a lost store counts again."""

    version: int
    tag: str
    data: bytes
