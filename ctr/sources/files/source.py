"""Files as a source of batches, with no example learned twice and none left out.

A folder counts as its parts, each a file of its own, so a new part is new wherever it sorts.
Each file is scanned first (`scan.py`), and compared with the checkpoints of earlier runs (`fingerprint.py`). That
splits it into up to three parts:

    | learned before: passed over | belongs to a run that did not finish | new |

The unfinished runs are finished first. The new parts are then learned one by one as they stand (`runs.py`); or, if
they have event times that are out of order, all together in one sorted run (`sorting.py`).
"""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import pairwise
from os import PathLike

import numpy as np

from ....common.errors import InputError, LimitError, quote
from ....featurizer import Featurizer
from ....featurizer.files import DataSet, Helpers, Part, parts_of
from ....store import Mark
from ...blobs import FINGERPRINTS_BLOB
from ..base import MarkedBatch, Reports, Source
from ..progress import REMEMBERED_RUNS, StoredProgress
from .checkpoints import Checkpoints
from .fingerprint import SORTED_NOTE, Checkpoint, Fingerprint, find_checkpoints, pack_fingerprints, parse_fingerprints
from .log import LogFile, Segment
from .runs import InOrderRun, PartialUpdateRun, Run
from .scan import Scan
from .sorting import SortedPart, SortedRun

_CACHE_BYTES = 100_000_000  # of featurized examples, kept from the scan so that smaller files are parsed only once
MAX_FILES = REMEMBERED_RUNS - 1000  # each file is a run, and so is each start after an interruption


class FileSource(Source):
    """Owns the plan, which is the list of runs to make, and the temporary files of the sorted ones.

    `resume` makes the plan, and raises whatever is wrong with the files. With `again`, what was learned before is
    learned once more. `throwaway` says that the store is empty and will be thrown away, so a bad example need not be
    found beforehand. `helpers` are other processes that share the parsing.
    """

    def __init__(
        self,
        paths: Sequence[str | PathLike[str]],
        featurizer: Featurizer,
        reports: Reports,
        stop: threading.Event,
        *,
        again: bool = False,
        throwaway: bool = False,
        helpers: Helpers | None = None,
    ) -> None:
        files = _files_of(paths)
        if len(files) > MAX_FILES and not throwaway:
            raise LimitError(
                f"{paths[0]}: {len(files):,} files are more than the {MAX_FILES:,} that a store can keep track of. "
                "Give some of the folders at a time, or write the table in fewer parts."
            )
        self._name = str(paths[0])
        skip_bad_examples = reports.skip is not None
        cache_bytes = _CACHE_BYTES // len(files)
        self._logs = [LogFile(file, featurizer, skip_bad_examples, cache_bytes, helpers) for file in files]
        self._spec = featurizer.spec
        self._reports = reports
        self._stop = stop
        self._again = again
        self._needs_scan = not throwaway or len(files) > 1 or bool(self._spec.time or self._spec.group)
        self._planned_for: StoredProgress | None = None
        self._runs: list[Run] = []
        self._current_run: Run | None = None
        self._fingerprints: list[Fingerprint] = []
        self._temporary_files = ExitStack()

    def resume(self, progress: StoredProgress) -> dict[str, bytes]:
        """A second call with the same progress keeps the plan, and does not read the files again."""
        if not self._needs_scan:
            self._runs = [InOrderRun(_new_run_id(), Segment(self._logs[0], 0, None), 0, self._reports)]
            return {}
        if progress != self._planned_for:
            self._plan(progress)
            self._planned_for = progress
        return {FINGERPRINTS_BLOB: pack_fingerprints(self._fingerprints)} if self._runs else {}

    def _plan(self, progress: StoredProgress) -> None:
        self._temporary_files.close()
        self._runs = []
        self._fingerprints = parse_fingerprints(progress)
        scans = self._scan_files(Checkpoints(find_checkpoints(progress, self._fingerprints)))
        total = sum(scan.new.stop for scan in scans)
        if not total:
            raise InputError(f"{self._name} has no rows.")
        unfinished_examples = self._plan_unfinished_runs(scans, progress)
        self._plan_new_runs(scans)
        self.examples_to_learn = unfinished_examples + sum(scan.new.stop - scan.new.start for scan in scans)
        self.learned_before = total - self.examples_to_learn

    def _scan_files(self, checkpoints: Checkpoints) -> list[Scan]:
        """A file is also compared with those before it in the list, as if they had been learned."""
        scans = []
        for log in self._logs:
            scan = Scan(log, checkpoints, self._again)
            if scan.new.stop > scan.new.start:
                checkpoints.add([Checkpoint.at_end_of(scan.fingerprint(run="", needs_sorting=False))])
            scans.append(scan)
        return scans

    def _plan_unfinished_runs(self, scans: list[Scan], progress: StoredProgress) -> int:
        """Plan to finish each run that stopped inside these files, and return how many examples that takes."""
        unfinished: dict[str, tuple[Mark, Scan]] = {}
        for scan in scans:
            for mark in (checkpoint.unfinished for checkpoint in scan.matches):
                if mark is not None:
                    unfinished.setdefault(mark.run, (mark, scan))
        if self._again:  # those runs are given up, or a later command would finish them
            self._fingerprints = [each for each in self._fingerprints if each.run not in unfinished]
            return 0
        examples = 0
        for mark, scan in unfinished.values():
            if mark.note == SORTED_NOTE:
                examples += self._plan_rest_of_sorted_run(mark.run, scans, progress)
            else:
                examples += self._plan_partial_update(mark, scan)
        return examples

    def _plan_partial_update(self, mark: Mark, scan: Scan) -> int:
        start = max((each.examples for each in scan.matches if each.unfinished != mark), default=0)
        if start >= mark.sequence:
            return 0
        segment = Segment(scan.log, start, mark.sequence, is_followed=True)
        self._runs.append(PartialUpdateRun(mark, segment, self._reports))
        return mark.sequence - start

    def _plan_rest_of_sorted_run(self, run_id: str, scans: list[Scan], progress: StoredProgress) -> int:
        parts = []
        total = 0
        for fingerprint in (each for each in self._fingerprints if each.run == run_id):
            holders = [scan for scan in scans if any(each.fingerprint == fingerprint for each in scan.matches)]
            if not holders or fingerprint.group != self._spec.group:
                group = f"--group {quote(fingerprint.group)}" if fingerprint.group else "no --group"
                raise InputError(
                    "An earlier run was learning some of these rows in time order, and stopped half-way. To finish it, "
                    f"give all the files that it had, and {group}. To start again instead, give --again."
                )
            is_followed = _has_new_examples(holders[0])
            segment = Segment(holders[0].log, fingerprint.start, fingerprint.stop, is_followed)
            parts.append(SortedPart(segment, fingerprint))
            total += fingerprint.stop - fingerprint.start
        done = next((mark.sequence for mark in progress.marks if mark.run == run_id), 0)
        partial = progress.partial.sequence if progress.partial and progress.partial.run == run_id else None
        self._add_sorted_run(SortedRun(run_id, parts, self._reports, done, partial))
        return total - done

    def _plan_new_runs(self, scans: list[Scan]) -> None:
        needs_sorting = not _is_in_time_order(scans)
        sorted_run_id = _new_run_id()
        parts = []
        for scan in filter(_has_new_examples, scans):
            run_id = sorted_run_id if needs_sorting else _new_run_id()
            segment = Segment(scan.log, scan.new.start, scan.new.stop)
            fingerprint = None
            if scan.new.stop > scan.new.start:
                fingerprint = scan.fingerprint(run_id, needs_sorting)
                self._fingerprints.append(fingerprint)
            if needs_sorting:
                parts.append(SortedPart(segment, fingerprint))
            else:
                self._runs.append(InOrderRun(run_id, segment, scan.new.start_digest, self._reports))
        if needs_sorting:
            self._reports.notice("The rows are not in time order, so they are sorted first.")
            self._add_sorted_run(SortedRun(sorted_run_id, parts, self._reports))

    def _add_sorted_run(self, run: SortedRun) -> None:
        self._runs.append(self._temporary_files.enter_context(closing(run)))

    def batches(self, next_size: Callable[[], int]) -> Iterator[MarkedBatch]:
        for run in self._runs:
            self._current_run = run
            for marked in run.batches(iter(next_size, None)):
                yield marked
                if self._stop.is_set():
                    break
            run.finish()
            if self._stop.is_set():
                return

    def learned(self, predictions: np.ndarray) -> None:
        assert self._current_run is not None
        self._current_run.learned(predictions)

    def close(self) -> None:
        self._temporary_files.close()


def _files_of(paths: Sequence[str | PathLike[str]]) -> list[Part]:
    return parts_of(paths[0] if len(paths) == 1 else DataSet(paths))


def _new_run_id() -> str:
    return secrets.token_hex(8)


def _has_new_examples(scan: Scan) -> bool:
    """Bad examples count too, since they are to be reported."""
    return scan.new.stop > scan.new.start or scan.last_bad_position >= scan.new.start


def _is_in_time_order(scans: list[Scan]) -> bool:
    """Whether the new parts, one after the other, never go back in time. It is true if they have no times."""
    ends = [time for scan in scans for time in (scan.new.first_time, scan.new.last_time) if time is not None]
    return all(scan.new.in_order for scan in scans) and all(before <= after for before, after in pairwise(ends))
