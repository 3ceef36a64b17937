"""The Lua scripts, each put together from its files and given the flags that tell Redis when it may run."""

import hashlib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_NEEDS_ROOM = ""  # a full Redis refuses it
_WRITES = "flags=allow-oom"  # a replica refuses it, and so does a primary that cannot save or lacks its replicas
_ONLY_READS = "flags=no-writes"


class Script(NamedTuple):
    """`otherwise` runs in its place if the primary refuses writes."""

    files: tuple[str, ...]
    flags: str
    otherwise: "Script | None" = None


def _reader(name: str) -> Script:
    """A script that reads is declared to write, so that a demoted primary refuses it and gives no stale rows."""
    return Script((name,), _WRITES, otherwise=Script((name,), _ONLY_READS))


CREATE = Script(("create",), _NEEDS_ROOM)
PROBE = Script(("probe",), _NEEDS_ROOM)
LOCATE = Script(("probe",), _ONLY_READS)
DESCRIBE = _reader("describe")
READ = _reader("read")
SCAN = _reader("scan")
GET_BLOB = _reader("get_blob")
PUT_BLOB = Script(("put_blob",), _NEEDS_ROOM)
APPEND = Script(("queue", "append"), _NEEDS_ROOM)
APPEND_EVEN_IF_FULL = Script(("queue", "append"), _WRITES)
LOCK = Script(("queue", "lock"), _WRITES)
COMPACT = Script(("holds", "compact"), _WRITES)
REPLACE = Script(("replace",), _WRITES)
HOLD = Script(("holds", "hold"), _WRITES)

_WRITE_IMPRESSIONS = ("impressions", "impressions_record", "impressions_feedback", "impressions_write")
WRITE_IMPRESSIONS = Script(_WRITE_IMPRESSIONS, _NEEDS_ROOM)
WRITE_IMPRESSIONS_EVEN_IF_FULL = Script(_WRITE_IMPRESSIONS, _WRITES)
POLL_IMPRESSIONS = Script(("impressions", "impressions_poll"), _WRITES)
READ_IMPRESSIONS = Script(("impressions", "impressions_read"), _WRITES)
ACKNOWLEDGE_IMPRESSIONS = Script(("impressions", "impressions_acknowledge"), _WRITES)
ADD_ERASURE = Script(("impressions", "impressions_erase"), _WRITES)
READ_ERASURES = Script(("impressions", "impressions_erasures"), _WRITES)


@cache
def source_of(script: Script) -> bytes:
    folder = files(__package__ or "").joinpath("lua")
    texts = [folder.joinpath(f"{name}.lua").read_text() for name in ("common", *script.files)]
    return "\n".join([f"#!lua {script.flags}".rstrip(), *texts]).encode()


@cache
def sha_of(script: Script) -> bytes:
    return hashlib.sha1(source_of(script), usedforsecurity=False).hexdigest().encode()
