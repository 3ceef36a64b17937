"""Checks of a store's arguments, most of which return them as arrays."""

import datetime
from typing import Any

import numpy as np

from ..common.arrays import Float32Array, Float64Array, Int64Array
from ..common.errors import CellError, InputError, LimitError, quote
from ..featurizer import Batch, Spec, Target
from ..featurizer.batch import as_floats
from ..featurizer.fids.semantic_codes import CODE_BITS
from ..featurizer.parsing import outcomes
from ..featurizer.parsing.columns import as_column
from ..featurizer.parsing.digit_dates import as_digit_dates

MAX_FLOATS = 2**28  # in the vectors of one call
MAX_NAME_LENGTH = 256
MAX_NOTE_LENGTH = 16_384  # a mark's note may hold an offset for each partition of a Kafka topic
CLOCK_SKEW_SECONDS = 300  # how far ahead of the wall clock an event time may be
_LEAP_MILLISECONDS = 20 * 365 * 86_400_000


def check_fids(fids: Any, width: int) -> Int64Array:
    """Return a `Batch`'s FIDs, or integers, or their decimal strings, as a flat int64 array."""
    array = fids.fids if isinstance(fids, Batch) else _as_fids(fids)
    if len(array) * width > MAX_FLOATS:
        raise LimitError(f"{len(array):,} FIDs are too many; one call takes {MAX_FLOATS // width:,}.")
    return array


def _as_fids(fids: Any) -> Int64Array:
    try:
        if isinstance(fids, list | tuple):
            if not all(issubclass(kind, str | int | np.integer) and kind is not bool for kind in set(map(type, fids))):
                raise TypeError
            fids = list(map(int, fids))
        array = np.asarray(fids)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise TypeError
        if array.dtype == np.uint64 and array.max(initial=0) >> 63:
            raise ValueError
    except (TypeError, ValueError):
        raise InputError("FIDs should be a flat list of 64-bit integers or their decimal strings.") from None
    return np.require(array, np.int64, ["C", "A", "W"])


def check_codes(fids: Any, codes: Any, count: int) -> Int64Array | None:
    if codes is None:
        return fids.codes if isinstance(fids, Batch) else None
    try:
        codes = _as_fids(codes)
    except InputError:
        codes = None
    if codes is None or len(codes) != count or (codes >> CODE_BITS).any():
        raise InputError(f"The codes should be one integer of {CODE_BITS} bits for each FID.")
    return codes


def check_dim(dim: Any, spec: Spec) -> int:
    if dim is not None and not (type(dim) is int and 1 <= dim <= spec.width):
        raise InputError(f"dim should be a whole number from 1 to {spec.width}, not {quote(dim)}.")
    return dim or spec.width


def check_range(values: Any, count: int, what: str, most: float) -> Float32Array | None:
    if values is None:
        return None
    values = as_floats(values, (count,), what, kinds="fiub")
    if not ((values >= 0) & (values <= most)).all():
        raise InputError(f"{what} should be from 0 to {most:g}.")
    return values


def check_labels(labels: Any, count: int, spec: Spec, what: str) -> Float32Array | None:
    """Return labels of the shape `spec.label_shape`. Of several tasks, any may lack a label, which is then NaN."""
    if labels is None:
        return None
    labels = as_floats(labels, spec.label_shape(count), what, kinds="fiub")
    has_several = labels.ndim == 2
    for position, values in enumerate(labels.T if has_several else [labels]):
        target = spec.targets[position] if spec.targets else None
        least, most = label_range(target)
        # The ufuncs with an "f" pass over NaN, and the others return it.
        lowest = (np.fmin if has_several else np.minimum).reduce(values, initial=0)
        highest = (np.fmax if has_several else np.maximum).reduce(values, initial=0)
        if not (lowest >= least and highest <= most):
            task = f" for the task {quote(target.name)}" if target and has_several else ""
            raise InputError(f"{what} should be from {least:g} to {most:g}{task}.")
    return labels


def label_range(target: Target | None) -> tuple[float, float]:
    """Return the least and the greatest label that a task takes."""
    return (-outcomes.MAX_LABEL, outcomes.MAX_LABEL) if target and target.loss == "mse" else (0, 1)


def check_time(time: Any, spec: Spec) -> Float64Array | None:
    """Return one time or several as Unix seconds, or None if there are none."""
    if time is None:
        return None
    if spec.time is None:
        raise InputError('This store runs on the wall clock. To give event times, name "time" in its spec.')
    several = isinstance(time, list | tuple) or np.ndim(time) > 0
    try:
        times = outcomes.times(as_column("time", time) if several else [time], "time", outcomes.UNIX)
    except CellError as error:
        raise InputError(f"time: {error.problem}") from None
    return times if len(times) else None


def refuse_future(times: Float64Array, now: float) -> None:
    latest = float(times.max())
    if latest > now + CLOCK_SKEW_SECONDS:
        shown = datetime.datetime.fromtimestamp(min(latest, 2.5e11), datetime.UTC).isoformat(" ", "seconds")
        raise InputError(f"The time {shown} is in the future. Nothing was changed. A time without a zone is in UTC.")


def refuse_reread_dates(clock: int, time: int) -> None:
    """Refuse an update's time if the clock was set by a date that was read as a Unix time. Both are in milliseconds.

    Fidstore 0.1.0 read 20240101 so. The same column now gives 2024, and that leap would expire every embedding row.
    """
    if not 0 < clock < time - _LEAP_MILLISECONDS:
        return
    if any(as_digit_dates(np.array([digits], np.float64)) is not None for digits in (clock / 1000, clock)):
        raise InputError(
            "This store has read dates such as 20240101 as Unix times, so a real date would expire all its rows. "
            'Nothing was changed. To go on as before, put time_format = "unix" in the spec and run fidstore apply. '
            "For a ttl that counts real days, train under a new name."
        )


def check_count(number: Any, what: str) -> None:
    if type(number) is not int or not 0 <= number < 2**63:
        raise InputError(f"{what} should be a 64-bit integer from 0 up.")


def check_name(name: Any, what: str, shortest: int = 1, longest: int = MAX_NAME_LENGTH) -> str:
    if not (isinstance(name, str) and shortest <= len(name) <= longest and name.isprintable()):
        raise InputError(f"{what} should be printable text of {shortest} to {longest:,} characters: {quote(name)}")
    return name
