"""The versioned blobs of a namespace."""

import hashlib

from ..common.errors import InputError, VersionConflict, quote
from .backends.base import Backend
from .types import Blob, BlobFlags

# Format 1 has no flags. These are the ones that its trainer's blobs would have had.
_FORMAT_1_FLAGS = {
    "model": BlobFlags.GUARDED,
    "history": BlobFlags.GUARDED,
    "runs": BlobFlags.GUARDED,
    "trainer": BlobFlags.GUARDED | BlobFlags.NOT_EXPORTED,
}


def format_1_flags(name: str, names: list[str]) -> BlobFlags:
    """Return the flags of a blob of format 1, given the names of all. A caller's own "model" stays plain."""
    has_trained = "trainer" in names or {"model", "history"} <= set(names)
    return _FORMAT_1_FLAGS.get(name, BlobFlags.PLAIN) if has_trained else BlobFlags.PLAIN


class Blobs:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def names(self) -> list[str]:
        return self._backend.blob_names()

    def flags(self, name: str) -> BlobFlags:
        flags = self._backend.blob_flags(name)
        if flags is None and name in _FORMAT_1_FLAGS and name in (names := self.names()):
            return format_1_flags(name, names)
        return flags or BlobFlags.PLAIN

    def get(self, name: str, unless_tag: str = "") -> Blob | None:
        return self._backend.get_blob(name, unless_tag)

    def put(self, name: str, data: bytes, flags: BlobFlags, replaces: int | None, least_version: int = 0) -> int:
        if replaces is None and BlobFlags.GUARDED not in flags and BlobFlags.GUARDED in self.flags(name):
            raise InputError(
                f"The blob {quote(name)} is guarded, as a trainer's blobs are. Choose another name; or, to overwrite "
                "it on purpose, give its version as replaces."
            )
        tag = hashlib.sha256(data).hexdigest()[:32]
        if version := self._backend.put_blob(name, Blob(least_version, tag, data), flags, replaces):
            return version
        newest = self.get(name, tag)
        if newest and newest.tag == tag and newest.version - 1 == replaces:  # our own write, whose reply was lost
            return newest.version
        raise VersionConflict(f"{quote(name)} is at version {newest.version if newest else 0}, not {replaces}.")
