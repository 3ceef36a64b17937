"""Which files make up a data set.

Spark, Hive and pyarrow write a table as a folder of parts. The values of its partition columns are not in the parts,
but in the names of the folders above them:

    clicks/_SUCCESS                                  a side file, which is passed over
    clicks/day=2024-01-01/country=fr/part-0.parquet  every row has day "2024-01-01" and country "fr"

`pyarrow.dataset` is not used: it takes one format and the first part's columns for all parts, and guesses the types of
partition values, so that "007" would become 7.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...common.errors import InputError
from ..parsing.names import plain_name

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARTITION = re.compile(r"[^=.][^=]*=.*")
_PART_NAME = re.compile(r"part[-_.]?\d.*|\d{6}_\d.*")
_SIDE_NAME = re.compile(
    r"[._].*|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*(\.(crc|md|toml|tmp|inprogress|_copying_)|\$folder\$)",
    re.IGNORECASE,
)
_MARKER_NAME = re.compile(r"_[^.]*|.*\.crc")  # the side files that cannot be data, even if they are given by name
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass(eq=False)
class Folder:
    """The parts that were written as one table. `has_column` remembers which columns some part was found to have."""

    parts: list["Part"] = field(default_factory=list)
    has_column: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Part:
    """One file of a data set. A file that stands alone has no `folder`."""

    path: Path
    partitions: dict[str, str | None] = field(default_factory=dict)
    folder: Folder | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """What tells it from the other parts of its folder, wherever that folder is moved to."""
        return "/".join([*(f"{key}={value}" for key, value in self.partitions.items()), self.path.name])


class DataSet:
    """The files and folders that a command was given, as a list of `parts`. Every reader takes one as its path.

    `name` is that of the first part's folder, or of the first file if that stands alone.
    """

    def __init__(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        given = [Path(path) for path in paths]
        self._first = given[0]
        self.parts: list[Part] = []
        self.name = self._first.name
        several = len(given) > 1
        folders: dict[Path, Folder] = {}
        for path in _in_natural_order(_without_markers(given)) if several else given:
            root = _root_of(path, several)
            if root is None:
                self.parts.append(Part(path))
                continue
            if not self.parts:
                self.name = (root.resolve() if root.name in ("", "..") else root).name
            folder = folders.setdefault(root, Folder())
            for file in _files_under(path, frozenset()) if path.is_dir() else [path]:
                part = Part(file, _partitions(file.relative_to(root).parent), folder)
                folder.parts.append(part)
                self.parts.append(part)
        if not self.parts:
            raise InputError(f"{self} has no data files. Those whose names start with _ or a dot are passed over.")

    def __fspath__(self) -> str:
        return str(self._first)

    def __str__(self) -> str:
        return str(self._first)


def parts_of(path: str | os.PathLike[str]) -> list[Part]:
    if isinstance(path, Part):
        return [path]
    return (path if isinstance(path, DataSet) else DataSet([path])).parts


def natural_key(path: Path) -> list[Any]:
    """Return a key that sorts numbers by their value.

    >>> [str(path) for path in sorted([Path("part-10"), Path("part-2")], key=natural_key)]
    ['part-2', 'part-10']
    """
    runs = (re.split("([0-9]+)", name) for name in path.parts)
    return [[[int(run) if place % 2 else run for place, run in enumerate(each)] for each in runs], str(path)]


def _is_partition(name: str) -> bool:
    return _PARTITION.fullmatch(name) is not None


def _root_of(path: Path, among_others: bool) -> Path | None:
    """Return the folder of the table that a path belongs to, or None for a file that stands alone."""
    is_folder = path.is_dir()
    names = (path if is_folder else path.parent).parts
    depth = sum(1 for _ in takewhile(_is_partition, reversed(names)))
    if is_folder or depth or (among_others and _PART_NAME.fullmatch(path.name)):
        return Path(*names[: len(names) - depth])
    return None


def _partitions(folders: Path) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in folders.parts if _is_partition(name))
    return {_decode(key): None if value in ("", _HIVE_NULL) else _decode(value) for key, value in pairs}


def _decode(name: str) -> str:
    return unquote(os.fsencode(name).decode(errors="backslashreplace"), errors="backslashreplace")


def _without_markers(given: Sequence[Path]) -> list[Path]:
    """Leave out what a shell's `parts/*` or `parts/*/*` brings with it."""
    return [
        path
        for path in given
        if not (_MARKER_NAME.fullmatch(path.name) and not _is_partition(path.name) and path.exists())
        and "_temporary" not in path.parts
    ]


def _in_natural_order(given: list[Path]) -> list[Path]:
    """A shell puts part-10 before part-2. Other files, and parts in another order, stay as they were typed."""
    texts = list(map(str, given))
    is_from_shell = texts in (sorted(texts), sorted(texts, key=plain_name))
    if is_from_shell and all(_root_of(path, among_others=True) for path in given):
        return sorted(given, key=natural_key)
    return given


def _files_under(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Yield the data files in natural order. `above` are the folders on the way here, to which a link may lead back."""
    try:
        real = folder.resolve()
        entries = [] if real in above else sorted(folder.iterdir(), key=natural_key)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        if entry.name in _TABLE_LOGS:
            raise InputError(
                f"{folder} is a {_TABLE_LOGS[entry.name]} table, whose files may hold deleted and repeated rows. "
                "Write its rows out as plain Parquet."
            )
    for entry in entries:
        is_folder = entry.is_dir()
        if _SIDE_NAME.fullmatch(entry.name) and not (is_folder and _is_partition(entry.name)):
            continue
        if is_folder:
            yield from _files_under(entry, above | {real})
        else:
            yield entry
