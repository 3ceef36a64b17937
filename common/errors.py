"""Every error that fidstore raises on purpose.

FidstoreError
    SpecError              a spec is malformed
        SpecMismatch       it differs from the one that the store holds
    InputError             rows, FIDs, gradients or a file cannot be used
        CellError          one value, named by row and column
        UnknownSlot        a FID of a slot that the spec lacks
        LimitError         more than a stated limit
        BadModel           a user's model class cannot be loaded, or does not fit
    StoreError             the store cannot do it
        StoreUnavailable   it is away; a retry may work
        StoreFull          Redis or the disk has no room
        VersionConflict    someone else has written the blob, or has raised the fence
        DataLost           the namespace, or some of its shards, has vanished from Redis
        DamagedData        stored bytes are damaged; a retry cannot help
        NoNamespace        it holds nothing of that name
        NoModel            no trainer has published a model
            ModelNotGiven  the published model is a user's class, and --model did not name it
    RankFailed             another process of a distributed job has died, or is out of step
"""

import difflib
from collections.abc import Iterable
from typing import Any


class FidstoreError(Exception):
    """The root. Its message says what is wrong, where, and what to do."""


class SpecError(FidstoreError, ValueError):
    pass


class SpecMismatch(SpecError):
    pass


class InputError(FidstoreError, ValueError):
    pass


class CellError(InputError):
    def __init__(self, row: int, column: str, problem: str, source: str = "") -> None:
        super().__init__(row, column, problem, source)
        self.row = row
        self.column = column
        self.problem = problem
        self.source = source

    def __str__(self) -> str:
        source = f"{self.source}, " if self.source else ""
        return f"{source}row {self.row}, column {quote(self.column)}: {self.problem}"


class UnknownSlot(InputError):
    pass


class LimitError(InputError):
    pass


class BadModel(InputError):
    pass


class StoreError(FidstoreError):
    pass


class StoreUnavailable(StoreError, ConnectionError):
    """An update that ends this way may have been applied. Send it again with `request_id` to apply it once."""

    def __init__(self, message: str, request_id: str | None = None) -> None:
        super().__init__(message)
        self.request_id = request_id


class StoreFull(StoreError):
    pass


class VersionConflict(StoreError):
    pass


class DataLost(StoreError):
    pass


class DamagedData(StoreError):
    pass


class NoNamespace(StoreError):
    pass


class NoModel(StoreError):
    pass


class ModelNotGiven(NoModel):
    pass


class RankFailed(FidstoreError, RuntimeError):
    pass


def error_class(name: str) -> type[FidstoreError] | None:
    """Return the class of an error that another process has named, if it can be made from a message alone."""
    kind = globals().get(name)
    if isinstance(kind, type) and issubclass(kind, FidstoreError):
        return InputError if kind is CellError else kind
    return None


def quote(value: Any) -> str:
    """Show a user's value in a message: short, on one line, and without control characters."""
    shown = f'"{repr(str(value))[1:-1]}"' if isinstance(value, str) else repr(value)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest known name, or lists them when none is near.

    >>> suggest("tll", ["ttl", "dim"])
    'Did you mean "ttl"?'
    """
    by_lower = {each.lower(): each for each in known}
    if near := difflib.get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=0.5):
        return f"Did you mean {quote(by_lower[near[0]])}?"
    names = [quote(each) for each in by_lower.values()]
    return f"Choose from {', '.join(names[:25])}{', ...' if len(names) > 25 else '.'}"
