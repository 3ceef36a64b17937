"""Formats that are not read, told by a file's name or first lines so that they can be refused by name."""

import re
from pathlib import Path

from ...common.errors import InputError

_NUMBER = r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
_CONVERT = "Save it as CSV, TSV, JSON Lines or Parquet, with one column for each feature."
_UNPACK = "Unpack it, and give the file or folder inside."

_BY_ENDING = {
    **dict.fromkeys([".tar", ".tgz"], f"a tar archive. {_UNPACK}"),
    **dict.fromkeys([".7z", ".rar"], f"an archive other than zip. {_UNPACK}"),
    **dict.fromkeys([".xls", ".xlsx", ".ods"], f"a spreadsheet. {_CONVERT}"),
    **dict.fromkeys([".arrow", ".feather"], f"an Arrow file. {_CONVERT}"),
    **dict.fromkeys([".tfrecord", ".tfrecords"], f"a TFRecord file. {_CONVERT}"),
    ".orc": f"an ORC file. {_CONVERT}",
    ".avro": f"an Avro file. {_CONVERT}",
    ".snappy": "text compressed with Snappy, which pyarrow cannot stream. Compress it with gzip or zstd.",
}


def _sparse(feature: str) -> re.Pattern[str]:
    """A label, then features. One feature after a tab is not enough: that may be a time of day."""
    return re.compile(rf"{_NUMBER}(?: qid:\S+)?(?: +{feature}|\t{feature}[ \t]{feature})(?:[ \t]+{feature})*(?: *#.*)?")


_BY_LINE = {
    _sparse(rf"[0-9]+:{_NUMBER}"): f"libsvm text, which is not read. {_CONVERT}",
    _sparse(rf"[0-9]+:[0-9]+:{_NUMBER}"): f"libffm text, which is not read. {_CONVERT}",
    re.compile(rf"(?:{_NUMBER} +[^|,\t]{{0,80}}|'\S+ ?)?\|[^\s|]* +[^\s|][^\t]*"): (
        f"Vowpal Wabbit text, which is not read. {_CONVERT}"
    ),
    re.compile(r'\{\s*"[^"]*"\s*:.*\}'): "JSON Lines. End its name in .jsonl.",
}
_SAYS_NOTHING = re.compile(rf"|#.*|{_NUMBER}")  # a blank line, a comment, or a label with no features


def refuse_by_ending(path: Path, endings: list[str]) -> None:
    """`endings` are the last two of its name. Only that of a tar archive counts when another follows it."""
    for ending in endings if ".tar" in endings else endings[-1:]:
        if ending in _BY_ENDING:
            raise InputError(f"{path} is {_BY_ENDING[ending]}")


def refuse_by_lines(path: Path, lines: list[str]) -> None:
    telling = [line for line in map(str.strip, lines) if not _SAYS_NOTHING.fullmatch(line)]
    for pattern, description in _BY_LINE.items():
        if telling and all(map(pattern.fullmatch, telling)):
            raise InputError(f"{path} is {description}")
