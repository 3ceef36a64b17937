"""A file's bytes: out of its zip, decompressed, and as UTF-8."""

import codecs
import lzma
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

import pyarrow as pa

from ...common.errors import InputError, quote

COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".lz4": "lz4",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".br": "brotli",
}
_READ_AS = COMPRESSIONS | {".deflate": "gzip"}  # Hadoop's default is zlib, which Arrow's gzip also reads


def open_binary(path: str | os.PathLike[str], mode: str = "rb") -> pa.OSFile:
    """Open a file for pyarrow. Given the name itself, pyarrow would refuse one that is not UTF-8."""
    return pa.OSFile(os.fsencode(path), mode)


def endings(path: Path) -> list[str]:
    """Return the last two endings of a file's name, or of the name of the file in a zip."""
    name = path.name
    if _is_zip(path):
        with zipfile.ZipFile(path) as archive:
            name = _only_member(path, archive).filename
    return [suffix.lower() for suffix in PurePosixPath(name).suffixes[-2:]]


@contextmanager
def open_stored(path: Path) -> Iterator[pa.NativeFile]:
    """Open a file, or the file in a zip, for reading at any position."""
    if not _is_zip(path):
        with open_binary(path) as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive, archive.open(_only_member(path, archive)) as member:
        yield pa.PythonFile(member, "r")


@contextmanager
def open_as_utf8(path: Path, encoding: str | None) -> Iterator[pa.NativeFile]:
    """Open a text file for reading from its start. It is decompressed if its name ends in .gz or the like."""
    ending = "".join(endings(path)[-1:])
    with ExitStack() as stack:
        stream = stack.enter_context(open_stored(path))
        if ending == ".xz":
            stream = pa.PythonFile(stack.enter_context(lzma.open(stream)), "r")
        elif ending in _READ_AS:
            stream = pa.CompressedInputStream(stream, _READ_AS[ending])
        if encoding is not None and codecs.lookup(encoding).name != "utf-8":
            stream = pa.transcoding_input_stream(stream, encoding, "utf-8")
        yield stream


def not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Give its encoding, such as --encoding cp1252 or --encoding utf-16. "
        "If it is compressed, end its name in .gz, .zip or the like."
    )


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Folders do not count, nor do the side entries that macOS adds."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not member.filename.startswith("__MACOSX/")
        and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if not members:
        raise InputError(f"{path} holds no file.")
    if len(members) > 1:
        names = ", ".join(quote(member.filename) for member in members[:8])
        raise InputError(
            f"{path} holds {len(members):,} files, among them {names}. Unzip it, and give the one to read."
        )
    if members[0].flag_bits & 1:
        raise InputError(f"{path} has a password. Unzip it first.")
    return members[0]
