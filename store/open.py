"""From a URL to a store."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.errors import InputError, NoNamespace, SpecError, StoreError, quote, suggest
from ..common.units import parse_size
from ..featurizer import Spec
from ..featurizer.inference.fitting import with_edges_of
from .backends.base import Server
from .backends.folder import FolderServer
from .backends.memory import MemoryServer
from .base import Store, not_over_http
from .schema.document import Document, complete, require_same
from .sharded import ShardedStore

DEFAULT_CACHE = 256_000_000
IMPORTING = "fidstore import"  # the run in the mark of a namespace that is half imported


def open_store(
    url: str | os.PathLike[str],
    spec: Spec | None = None,
    *,
    name: str | None = None,
    cache: str | int = DEFAULT_CACHE,
    token: str | None = None,
) -> Store:
    """Open `memory://`, a folder, `redis://`, `redis+cluster://`, or a service's `http://`; each with `s` for TLS.

    The first open stores `spec`; a later one needs none, and is refused if it gives another. `name` is the namespace:
    by default the spec's, or the only one there. `cache` limits the rows kept in this process. `token` is for a
    service, and defaults to FIDSTORE_TOKEN.
    """
    if spec is not None:
        if not isinstance(spec, Spec):
            raise SpecError(f"spec should be a Spec, not {quote(spec)}. Read a file with Spec.load.")
        spec = complete(spec if name is None else Spec.from_dict(spec.to_dict() | {"name": name}))
    if is_service(url):
        from .http.client import HttpStore

        return HttpStore(os.fspath(url), spec, name, token or os.environ.get("FIDSTORE_TOKEN"))
    try:
        cache_bytes = parse_size(cache)
    except ValueError as error:
        raise InputError(f"cache: {error}") from None
    with _connected(url) as server:
        stored = _find(server, name) if spec is None else server.document(spec.name)
        document = Document.parse(stored) if stored else None
        if spec is not None:
            spec = with_edges_of(spec, document.spec if document else None)
            document = document or Document(spec, {})
        assert document is not None
        store = _checked(ShardedStore(server, document, cache_bytes), spec)
    if (mark := store.shard.cache.ledger.mark) and mark.run == IMPORTING:
        store.close()
        raise StoreError(f"An import into {quote(store.spec.name)} has not finished. Wait for it, or run it again.")
    return store


def open_document(url: str | os.PathLike[str], document: Document) -> ShardedStore:
    with _connected(url) as server:
        return _checked(ShardedStore(server, document, DEFAULT_CACHE), document.spec)


def is_service(url: str | os.PathLike[str]) -> bool:
    return os.fspath(url).lower().startswith(("http://", "https://"))


def is_in_memory(url: str) -> bool:
    return url.lower().startswith("memory://")


def direct(store: Store, verb: str) -> ShardedStore:
    if not isinstance(store, ShardedStore):
        raise not_over_http(verb)
    return store


def _checked(store: ShardedStore, spec: Spec | None) -> ShardedStore:
    try:
        require_same(spec or store.spec, store.spec)
    except SpecError:
        store.close()
        raise
    return store


@contextmanager
def _connected(location: str | os.PathLike[str]) -> Iterator[Server]:
    """Give a server, which is closed only if the block fails."""
    url = os.fspath(location)
    scheme, separator, _ = url.partition("://")
    if re.fullmatch(r"[\w.-]+:[0-9]{2,5}", url):
        raise InputError(f"{url} looks like a server. Write redis://{url} or http://{url}; or for a folder, ./{url}.")
    if not separator and url:
        server = FolderServer(Path(url))
    elif is_in_memory(url):
        server = MemoryServer()
    elif scheme.lower().removesuffix("+cluster") in ("redis", "rediss"):
        from .backends.redis import RedisServer

        server = RedisServer(url)
    else:
        raise InputError(f"There is no store of the kind {quote(scheme)} here. Give a folder, memory:// or redis://.")
    try:
        yield server
    except BaseException:
        server.close()
        raise


def _find(server: Server, name: str | None) -> bytes:
    if name is not None and (document := server.document(name)):
        return document
    documents = {each: document for each in server.names() if (document := server.document(each))}
    if not documents:
        raise NoNamespace(f"{server} holds no store yet. Give a spec to create one.")
    if name is not None:
        raise NoNamespace(f"{server} has no namespace {quote(name)}. {suggest(name, documents)}")
    if len(documents) > 1:
        raise StoreError(f"{server} holds several namespaces: {', '.join(map(quote, documents))}. Name one.")
    return next(iter(documents.values()))
