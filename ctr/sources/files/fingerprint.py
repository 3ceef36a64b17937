"""What is remembered of a file that a run set out to learn, and the checkpoints that follow from it.

A mark's digest proves that a file starts with exactly the examples that a run learned. If the digest differs, the file
is either another log, which should be learned, or a changed copy, which should not. The fingerprint tells the two
apart: a changed copy still has most of the same first examples (the head), or some of the same stretches of 64
examples (the landmarks), even if they have moved.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import orjson

from ....common.errors import DamagedData
from ....store import Mark
from ...blobs import FINGERPRINTS_BLOB
from ..progress import StoredProgress

HEAD_EXAMPLES = 32
_TELLING_CHANGES = 8  # two heads that change so often from one example to the next do not agree by chance
MOST_HEAD_DIFFERENCES = 2
REMEMBERED_FILES = 1000
IN_ORDER_NOTE = "rows"  # a mark's note is this word and the digest, for a run that learns in the file's own order
SORTED_NOTE = "sorted"  # a mark's note for a run that learns in event-time order


@dataclass(frozen=True)
class Fingerprint:
    """A run set out to learn a file's examples from `start` to `stop`, which was then the file's end.

    A file that does not end in a newline may have been cut inside its last example. `complete` counts the examples
    that are certainly whole, and the two digests are of those. `last_time` and `last_group` are the sort key that the
    last example had. `head` has hashes of the first examples from `start`. Each of `landmarks` is a position in the
    file, and the hash of the window that ends there. `group` and `weight` name the columns that were read as such.
    `part` is a hash of the file's name, if it is a part of a folder.
    """

    run: str
    needs_sorting: bool
    start: int
    stop: int
    complete: int
    digest: int
    value_digest: int
    last_time: float | None
    last_group: int | None
    head: list[int]
    landmarks: list[list[int]]
    group: str | None
    weight: str | None
    part: int | None = None


class Checkpoint(NamedTuple):
    """A file has been learned up to `examples` if its first `compared` examples have this digest.

    If `unfinished` is set, the run that the checkpoint is of must first be finished. A checkpoint has no fingerprint
    if 0.1.0 wrote its mark, or if the fingerprint has been dropped for its age.
    """

    examples: int
    compared: int
    digest: int
    fingerprint: Fingerprint | None
    unfinished: Mark | None = None

    @classmethod
    def at_end_of(cls, fingerprint: Fingerprint, unfinished: Mark | None = None) -> "Checkpoint":
        return cls(fingerprint.stop, fingerprint.complete, fingerprint.digest, fingerprint, unfinished)

    def has_head_like(self, start: int, head: list[int]) -> bool:
        """Whether a file whose examples from `start` have these hashes begins like the learned examples."""
        if self.fingerprint is None or self.fingerprint.start != start:
            return False
        learned = self.fingerprint.head[: self.examples - start]
        pairs = list(zip(learned, head, strict=False))
        differences = sum(old != new for old, new in pairs)
        # Two unrelated logs agree by chance if nearly all their examples are alike.
        changes = _count_changes(learned[: len(pairs)])
        return bool(pairs) and differences <= min(len(pairs) // 8, MOST_HEAD_DIFFERENCES) and 4 * changes >= len(pairs)

    def may_agree_by_chance(self, part: int | None, examples: int) -> bool:
        """Whether it shows nothing that a part of a folder agrees with the first of these examples.

        A folder may have many parts of a few examples each. Two that are alike are both learned.
        """
        fingerprint = self.fingerprint
        if part is None or fingerprint is None or fingerprint.part in (None, part) or fingerprint.start:
            return False
        return _count_changes(fingerprint.head[:examples]) < _TELLING_CHANGES


def _count_changes(head: list[int]) -> int:
    return sum(before != after for before, after in pairwise([None, *head]))


def parse_fingerprints(progress: StoredProgress) -> list[Fingerprint]:
    """Return the fingerprints of the runs that have learned anything, oldest first."""
    runs = {mark.run for mark in (*progress.marks, progress.partial) if mark is not None}
    try:
        stored = [Fingerprint(**fields) for fields in orjson.loads(progress.fingerprints or b"[]")]
    except (ValueError, TypeError):
        raise DamagedData(f'The blob "{FINGERPRINTS_BLOB}" is damaged. Restore the store from a backup.') from None
    return [fingerprint for fingerprint in stored if fingerprint.run in runs]


def pack_fingerprints(fingerprints: list[Fingerprint]) -> bytes:
    """Keep the newest ones, and all of a sorted run's, which alone say what that run has learned."""
    first_kept = len(fingerprints) - REMEMBERED_FILES
    kept = [each for index, each in enumerate(fingerprints) if index >= first_kept or each.needs_sorting]
    return orjson.dumps(kept)


def find_checkpoints(progress: StoredProgress, fingerprints: list[Fingerprint]) -> list[Checkpoint]:
    """Return a checkpoint for each file that an earlier run read."""
    by_run: dict[str, list[Fingerprint]] = {}
    for fingerprint in fingerprints:
        by_run.setdefault(fingerprint.run, []).append(fingerprint)
    marks = list(progress.marks)
    if progress.partial is not None:
        marks.append(progress.partial)

    checkpoints = []
    for mark in marks:
        of_run = by_run.get(mark.run, [])
        is_partial = mark == progress.partial
        if mark.note == SORTED_NOTE:
            total = sum(each.stop - each.start for each in of_run)
            unfinished = mark if is_partial or mark.sequence < total else None
            checkpoints += [Checkpoint.at_end_of(fingerprint, unfinished) for fingerprint in of_run]
        elif mark.note.startswith(f"{IN_ORDER_NOTE} "):
            unfinished = mark if is_partial else None
            fingerprint = of_run[0] if of_run else None
            if fingerprint is not None and fingerprint.stop == mark.sequence:
                checkpoints.append(Checkpoint.at_end_of(fingerprint, unfinished))
            else:
                digest = int(mark.note.split()[1])
                checkpoints.append(Checkpoint(mark.sequence, mark.sequence, digest, fingerprint, unfinished))
    return checkpoints
