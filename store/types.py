"""What a store's calls take and return, beyond arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Literal, NamedTuple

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


class NewCounts(NamedTuple):
    """What an update adds to the decayed counts.

    `added` is (FIDs, count floats): each task's shows, then its clicks, decayed to the end of the update. `labelled` is
    how many labelled FIDs the update has of each slot in `slot_ids`, which is how far that slot's older counts decay.
    """

    added: Float32Array
    slot_ids: Int64Array
    labelled: Int64Array


class Update(NamedTuple):
    """An update whose arguments have been checked. `labels` and `weights` have one entry per FID.

    The last three fields are for a rank that commits its share of a larger update, whose FIDs were deduplicated on the
    way. They give how often each FID occurred, the counts that its labels added, and the shards that the rank owns.
    """

    fids: Int64Array
    codes: Int64Array | None
    gradients: Float32Array
    request_id: str
    labels: Float32Array | None = None
    weights: Float32Array | None = None
    times: Float64Array | None = None
    mark: Mark | None = None
    fence: int | None = None
    occurrences: Int64Array | None = None
    new_counts: NewCounts | None = None
    shards: Sequence[int] | None = None


@dataclass(frozen=True)
class Applied:
    """What a write did. If `repeated`, it had been applied before, and nothing changed now."""

    request_id: str
    repeated: bool
    fids: int
    rows_created: int


@dataclass(frozen=True)
class RegionStats:
    """The embedding rows of one slot, or of a pool that slots share.

    `waiting` FIDs have not reached `min_count`. `expired` is how many rows have been forgotten so far.
    """

    slots: list[str]
    rows: int
    waiting: int
    expired: int
    bytes: int


@dataclass(frozen=True)
class Stats:
    """`bytes` counts keys and records, without the backend's overhead. `clock` is in Unix seconds.

    `mark` is that of the last marked update that reached every shard. `partial_mark` is that of one that has reached
    only some. `fence` is the highest that an update has carried.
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
    """Why a FID has its vector.

    In the state `narrow` it has a tiered mode's short row. In the state `shared` it reads rows that other FIDs read
    too. The age is the time since its row was last updated or renewed. `occurrences` counts those of a FID that has not
    reached `min_count`. `counts` has the shape `spec.count_shape`.
    """

    fid: str
    slot: str
    mode: str
    state: State
    age_seconds: float | None
    remaining_seconds: float | None
    occurrences: int | None
    counts: list[list[float]] | list[list[list[float]]] | None
    vector: list[float]


class Blob(NamedTuple):
    """Versions count from 1. `tag` is a digest, which tells two blobs apart even if a new store counts from 1 again."""

    version: int
    tag: str
    data: bytes


class BlobFlags(IntFlag):
    """What `Store.put_blob` was told about a blob. The numbers are stored."""

    PLAIN = 0
    GUARDED = 1
    NOT_EXPORTED = 2
