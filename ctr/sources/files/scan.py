"""The pass over a file that comes before learning.

It raises whatever would stop the run half-way, finds how much of the file has been learned, refuses a changed copy of
a learned file, and sees whether the rest is in event-time order.
"""

from collections.abc import Iterator

import numpy as np

from ....featurizer import Batch, InputError, LimitError, rebatch
from .checkpoints import Checkpoints
from .fingerprint import HEAD_EXAMPLES, Checkpoint, Fingerprint
from .hashes import BatchHashes, LogHasher
from .log import GroupTimes, LogFile

_CHUNK_EXAMPLES = 16_384
_EVEN_LANDMARKS = 16  # at most so many are spread evenly; there is also one at each power of two, and one at the end
_WINDOW_EXAMPLES = 64


class NewPart:
    """What a scan finds out about a file's examples from `start` on, which no run has learned.

    `start_digest` is the digest of the examples before them. The times are those by which they would be sorted.
    """

    def __init__(self, start: int, start_digest: int) -> None:
        self.start = start
        self.stop = start
        self.start_digest = start_digest
        self.in_order = True
        self.first_time: float | None = None
        self.last_time: float | None = None
        self.last_group: int | None = None
        self.head: list[int] = []
        self._landmarks: dict[int, int] = {}  # by distance from `start`
        self._last_landmark: dict[int, int] = {}
        self._landmark_spacing = _WINDOW_EXAMPLES
        self._group_times = GroupTimes()

    def add(self, chunk: Batch, hashes: BatchHashes) -> None:
        """Take the examples of a chunk that lie after `start`."""
        first = self.stop - hashes.start
        if first == len(chunk):
            return
        self.stop = hashes.start + len(chunk)
        self.head += hashes.contents[first : first + HEAD_EXAMPLES - len(self.head)].astype(np.uint32).tolist()
        self._add_landmarks(hashes, first)
        if chunk.times is not None:
            self._add_times(chunk[first:] if first else chunk)

    def _add_landmarks(self, hashes: BatchHashes, first: int) -> None:
        length = self.stop - self.start
        while length > _EVEN_LANDMARKS * self._landmark_spacing:
            self._landmark_spacing *= 2
        powers_of_two = (_WINDOW_EXAMPLES << power for power in range(length.bit_length()))
        distances = {*range(self._landmark_spacing, length, self._landmark_spacing), *powers_of_two}
        self._landmarks = {distance: window for distance, window in self._landmarks.items() if distance in distances}
        for distance in distances:
            index = self.start + distance - 1 - hashes.start
            if first <= index < len(hashes.windows) and hashes.distinctive[index]:
                self._landmarks[distance] = int(hashes.windows[index])
        self._last_landmark = {length: int(hashes.windows[-1])} if hashes.distinctive[-1] else {}

    def _add_times(self, chunk: Batch) -> None:
        times = self._group_times.advance(chunk)
        if self.last_time is None:
            self.first_time = self.last_time = float(times[0])
        if (np.diff(times, prepend=self.last_time) < 0).any():
            self.in_order = False
        self.last_time = float(times[-1])
        self.last_group = None if chunk.groups is None else int(chunk.groups[-1])

    def landmarks(self) -> list[list[int]]:
        by_distance = self._landmarks | self._last_landmark
        return [[self.start + distance, window] for distance, window in sorted(by_distance.items())]


class Scan:
    """Reads a file once. `matches` are then the checkpoints that it starts with, and `new` is what follows them.

    With `again`, the whole file is new whatever it matches.
    """

    def __init__(self, log: LogFile, checkpoints: Checkpoints, again: bool) -> None:
        self.log = log
        self.matches: list[Checkpoint] = []
        self.new = NewPart(0, 0)
        self.last_bad_position = -1
        self._again = again
        self._checkpoints = checkpoints
        self._landmarks_seen: dict[int, int] = {}  # the last position of each known landmark in this file
        self._last_hashes: BatchHashes | None = None

        size_before = log.size_if_complete()
        self._read()
        self._may_be_cut = size_before is None or size_before != log.size_if_complete()
        if not again:
            self._refuse_changed_copy()
        self._last_digests = self._digests_at_end()
        self._last_hashes = None  # a folder has a scan for each part, and the hashes of a chunk are large

    def _read(self) -> None:
        hasher = LogHasher()
        for chunk in self._chunks():
            hashes = hasher.advance(chunk)
            self._match_checkpoints(hashes)
            self._find_landmarks(hashes)
            self.new.add(chunk, hashes)
            self._last_hashes = hashes

    def _chunks(self) -> Iterator[Batch]:
        chunks = filter(len, self.log.read(self._note_bad_example, will_read_again=True))
        try:
            # Cutting at the ends of groups is what finds a group that is too large.
            yield from rebatch(chunks, _CHUNK_EXAMPLES) if self.log.featurizer.spec.group else chunks
        except LimitError as error:
            raise LimitError(f"{self.log.path}: {error}") from None

    def _note_bad_example(self, position: int, error: InputError) -> None:
        self.last_bad_position = position

    def _match_checkpoints(self, hashes: BatchHashes) -> None:
        for checkpoint in self._checkpoints.ending_within(hashes.start, hashes.start + len(hashes.contents)):
            if self._starts_with(checkpoint, hashes):
                self.matches.append(checkpoint)
                if not self._again:
                    self.new = NewPart(checkpoint.examples, int(hashes.digests[checkpoint.examples - hashes.start]))

    def _starts_with(self, checkpoint: Checkpoint, hashes: BatchHashes) -> bool:
        index = checkpoint.compared - hashes.start
        if int(hashes.digests[index]) != checkpoint.digest:
            return False
        if checkpoint.may_agree_by_chance(self.log.part, checkpoint.compared):
            return False
        fingerprint = checkpoint.fingerprint
        if fingerprint is None or fingerprint.stop != checkpoint.examples:
            return True  # the value digest is known only at the end of a file
        if fingerprint.weight != self.log.featurizer.spec.weight:
            return True  # it was taken with other weights
        return int(hashes.value_digests[index]) == fingerprint.value_digest

    def _find_landmarks(self, hashes: BatchHashes) -> None:
        known = self._checkpoints.landmarks
        if len(known) and not self._again:
            nearest = known.take(known.searchsorted(hashes.windows), mode="clip")
            for index in np.flatnonzero(nearest == hashes.windows).tolist():
                self._landmarks_seen[int(nearest[index])] = hashes.start + index + 1

    def _refuse_changed_copy(self) -> None:
        alike = [
            checkpoint
            for checkpoint in self._checkpoints.with_head_like(self.new.start, self.new.head)
            if not checkpoint.may_agree_by_chance(self.log.part, min(len(self.new.head), checkpoint.examples))
        ]
        for window, position in self._landmarks_seen.items():
            if position > self.new.start:
                alike += self._checkpoints.by_landmark[window]
        # A log may repeat its own examples, so the checkpoints that it starts with do not count against it.
        if any(checkpoint not in self.matches for checkpoint in alike):
            raise InputError(
                f"{self.log.path} holds rows that this store has learned, but it is not the log that they were learned "
                "from, nor that log with rows added at its end. It has been edited, cut or joined to another. Nothing "
                "was learned. Give a file of the new rows only, or --again to learn all of this one."
            )

    def _digests_at_end(self) -> tuple[int, int, int]:
        """Return how many examples are certainly whole, their digest, and their value digest."""
        hashes = self._last_hashes
        if hashes is None:
            return 0, 0, 0
        # A digest of no examples would match every file.
        complete = self.new.stop - 1 if self._may_be_cut and self.new.stop > 1 else self.new.stop
        index = complete - hashes.start
        return complete, int(hashes.digests[index]), int(hashes.value_digests[index])

    def fingerprint(self, run: str, needs_sorting: bool) -> Fingerprint:
        """Return the fingerprint of the new part, which must not be empty."""
        complete, digest, value_digest = self._last_digests
        spec = self.log.featurizer.spec
        return Fingerprint(
            run=run,
            needs_sorting=needs_sorting,
            start=self.new.start,
            stop=self.new.stop,
            complete=complete,
            digest=digest,
            value_digest=value_digest,
            last_time=self.new.last_time,
            last_group=self.new.last_group,
            head=self.new.head,
            landmarks=self.new.landmarks(),
            group=spec.group,
            weight=spec.weight,
            part=self.log.part,
        )
