"""From a URL to a store."""

import os
from pathlib import Path

from ..featurizer import Spec
from ..featurizer.errors import InputError, NoNamespace, SpecError, StoreError, quote, suggest
from ..featurizer.fitting import unfitted_slots, with_edges_of
from ..featurizer.units import parse_size
from .backends.base import Server
from .backends.folder import FolderServer
from .backends.memory import MemoryServer
from .base import Store
from .document import complete, read_document
from .local import LocalStore


def open_store(
    url: str | os.PathLike[str],
    spec: Spec | None = None,
    *,
    name: str | None = None,
    cache: str | int = "256MB",
    token: str | None = None,
) -> Store:
    """Open `memory://`, a folder, `redis://`, `rediss://`, or a service's `http://` or `https://`.

    The first open stores `spec`; a later one needs none, and is refused if it gives another. `name` is the namespace:
    by default the spec's, or the only one there. `cache` limits the rows kept in this process. `token` is for a
    service, and defaults to FIDSTORE_TOKEN.
    """
    url = os.fspath(url)
    if spec is not None:
        if not isinstance(spec, Spec):
            raise SpecError(f"spec should be a Spec, not {quote(spec)}. Read a file with Spec.load.")
        spec = complete(spec if name is None else Spec.from_dict(spec.to_dict() | {"name": name}))
    if url.lower().startswith(("http://", "https://")):
        from .client import HttpStore

        return HttpStore(url, spec, name, token or os.environ.get("FIDSTORE_TOKEN"))
    try:
        cache_bytes = parse_size(cache)
    except ValueError as error:
        raise InputError(f"cache: {error}") from None
    server = _connect(url)
    try:
        if spec is not None and unfitted_slots(spec):
            stored = server.documents().get(spec.name)
            spec = with_edges_of(spec, read_document(stored) if stored else None)
        return LocalStore(server, spec or _stored_spec(server, name), cache_bytes)
    except BaseException:
        server.close()
        raise


def _connect(url: str) -> Server:
    scheme, separator, _ = url.partition("://")
    if not separator and url:
        return FolderServer(Path(url))
    if scheme.lower() == "memory":
        return MemoryServer()
    if scheme.lower() in ("redis", "rediss"):
        from .backends.redis import RedisServer

        return RedisServer(url)
    raise InputError(f"There is no store of the kind {quote(scheme)}. Give a folder, memory://, redis:// or http://.")


def _stored_spec(server: Server, name: str | None) -> Spec:
    documents = server.documents()
    if not documents:
        raise NoNamespace(f"{server} holds no store yet. Give a spec to create one.")
    if name is None and len(documents) > 1:
        raise StoreError(f"{server} holds several namespaces: {', '.join(map(quote, documents))}. Name one.")
    if name is not None and name not in documents:
        raise NoNamespace(f"{server} has no namespace {quote(name)}. {suggest(name, documents)}")
    return read_document(documents[name or next(iter(documents))])
