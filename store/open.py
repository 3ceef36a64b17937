"""From a URL to a store."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from ..common.errors import InputError, NoNamespace, SpecError, StoreError, quote, suggest
from ..common.units import parse_duration, parse_size
from ..featurizer import Spec
from ..featurizer.inference.fitting import with_edges_of
from .backends.base import MAX_SHARDS, Server
from .backends.memory import MemoryServer
from .base import Store, not_over_http
from .schema.document import Document, complete, require_same
from .schema.schema import Schema
from .sharded import ShardedStore

DEFAULT_CACHE = 256_000_000
_SHARDS_OPTION = re.compile(r"[?&]shards=([^&]*)")
_REDIS_SCHEME = re.compile(r"rediss?(\+cluster|\+sentinel)?://", re.IGNORECASE)
_MISTYPED_URL = re.compile(r"\s*(rediss?|valkeys?|https?|memory|unix)(\+\w+)?(:|//)|[^/]*:[^/]*@", re.IGNORECASE)

Location = str | os.PathLike[str]
_Closable = TypeVar("_Closable", Server, ShardedStore)


def open_store(
    url: Location,
    spec: Spec | None = None,
    *,
    name: str | None = None,
    cache: str | int = DEFAULT_CACHE,
    token: str | None = None,
    shards: int | None = None,
    max_staleness: str | float | None = None,
) -> Store:
    """Open `memory://`, a folder, `redis://`, `redis+cluster://`, `redis+sentinel://`, or a service's `http://`.

    The first open stores `spec`. A later one needs none, and is refused if it gives another. `name` is the namespace:
    by default the spec's, or the only one there. `cache` limits the rows kept in this process. `token` is for a
    service, and defaults to FIDSTORE_TOKEN. `shards` counts when a namespace is created, unless the URL has
    `?shards=N`. With `max_staleness`, such as "1s", lookups may miss the updates of that last stretch of time, and in
    return need no round trip for cached rows.
    """
    if spec is not None:
        if not isinstance(spec, Spec):
            raise SpecError(f"spec should be a Spec, not {quote(spec)}. Read a file with Spec.load.")
        spec = complete(spec if name is None else Spec.from_dict(spec.to_dict() | {"name": name}))
    staleness = _parse_staleness(max_staleness)
    if is_service(url):
        if staleness is not None:
            raise InputError("Over HTTP the service decides how stale a lookup may be: serve --max-staleness.")
        from .http.client import HttpStore

        return HttpStore(os.fspath(url), spec, name, token or os.environ.get("FIDSTORE_TOKEN"))
    try:
        cache_bytes = parse_size(cache)
    except ValueError as error:
        raise InputError(f"cache: {error}") from None
    shards = _shards(url, shards)

    with _closed_on_failure(_connect(url, use_replicas=staleness is not None)) as server:
        if spec is None:
            document = Document.parse(_find(server, name))
        else:
            stored = server.document(spec.name)
            spec = with_edges_of(spec, Document.parse(stored).spec if stored else None)
            document = Document.parse(stored) if stored else Document(spec, {})
        store = _open(server, document, shards, cache_bytes, staleness)
    with _closed_on_failure(store):
        require_same(spec or store.spec, store.spec)
        store.shard_metadata()[0].require_imported()
    return store


def open_for_import(url: Location, document: Document) -> ShardedStore:
    shards = _shards(url, None)
    with _closed_on_failure(_connect(url)) as server:
        store = _open(server, document, shards, DEFAULT_CACHE, None)
    with _closed_on_failure(store):
        require_same(document.spec, store.spec)
    return store


def open_replacement(url: Location, live: ShardedStore) -> ShardedStore:
    """Return an empty store beside a live one, with the same spec and shards."""
    document = Document(live.spec, live.schema.history).pack()
    with _closed_on_failure(_connect(url)) as server:
        return ShardedStore(server, server.open_replacement(live.spec.name, document, live.shards), DEFAULT_CACHE)


def drop_store(url: Location, name: str) -> None:
    """Delete a namespace, or what is left of one that Redis has partly lost. Its rows and model are gone for good."""
    if is_service(url):
        raise not_over_http("dropped")
    with closing(_connect(url)) as server:
        if not server.drop(name):
            raise NoNamespace(f"{server} has no namespace {quote(name)}. {suggest(name, server.names())}")


def is_service(url: Location) -> bool:
    return os.fspath(url).lower().startswith(("http://", "https://"))


def is_in_memory(url: str) -> bool:
    return url.lower().startswith("memory://")


def direct(store: Store, verb: str) -> ShardedStore:
    """Return a store that is not reached over HTTP, or refuse what `verb` would do to it."""
    if not isinstance(store, ShardedStore):
        raise not_over_http(verb)
    return store


def _open(
    server: Server, document: Document, shards: int | None, cache_bytes: int, staleness: float | None
) -> ShardedStore:
    packed = Schema(document.pack()).packed  # a spec that cannot be used is refused before anything is stored
    return ShardedStore(server, server.open(document.spec.name, packed, shards), cache_bytes, staleness)


def _parse_staleness(given: str | float | None) -> float | None:
    if given is None:
        return None
    try:
        seconds = parse_duration(given if isinstance(given, str) else f"{given}s")
    except ValueError as error:
        raise InputError(f"max_staleness: {error}") from None
    if not 0.01 <= seconds < math.inf:
        raise InputError(f"max_staleness should be 10 ms or more, and finite: {quote(given)}.")
    return seconds


def _shards(url: Location, otherwise: int | None) -> int | None:
    in_url = _SHARDS_OPTION.search(os.fspath(url))
    shards = otherwise if in_url is None else in_url[1]
    if shards is None:
        return None
    if not (str(shards).isdecimal() and 1 <= int(shards) <= MAX_SHARDS):
        raise InputError(f"shards should be a whole number from 1 to {MAX_SHARDS:,}.")
    return int(shards)


def _connect(location: Location, use_replicas: bool = False) -> Server:
    """No message here shows the URL, which may hold a password."""
    url = os.fspath(location)
    if is_in_memory(url):
        return MemoryServer()
    if _REDIS_SCHEME.match(url):
        from .backends.redis import RedisServer

        return RedisServer(url, use_replicas)
    if re.fullmatch(r"[\w.-]+:[0-9]{2,5}", url):
        raise InputError(f"{url} looks like a server. Write redis://{url} or http://{url}; or for a folder, ./{url}.")
    scheme = re.match(r"([\w+]*)://", url)
    if scheme or not url:
        kind = quote(scheme[1] if scheme else "")
        raise InputError(f"There is no store of the kind {kind} here. Give a folder, memory:// or redis://.")
    if "://" in url or _MISTYPED_URL.match(url):
        raise InputError(
            "The store looks like a mistyped URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT], with two slashes; "
            "or start a folder's name with ./"
        )
    from .backends.folder import FolderServer

    return FolderServer(Path(_SHARDS_OPTION.sub("", url)))


@contextmanager
def _closed_on_failure(opened: _Closable) -> Iterator[_Closable]:
    try:
        yield opened
    except BaseException:
        opened.close()
        raise


def _find(server: Server, name: str | None) -> bytes:
    """Return the document of a namespace, or of the only one."""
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
