"""A client for a Redis URL, and what Redis's errors mean to a caller."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from .errors import InputError, StoreError, StoreFull, StoreUnavailable

TIMEOUT_SECONDS = 3
SENTINEL_PORT = 26379
_STORE_OPTIONS = ("shards", "replica")  # the options in a URL that are the store's, and not redis-py's
_AWAY = (
    redis.ConnectionError,
    redis.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)
_DEFAULTS = {
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "socket_read_size": 2**18,
    "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
}


class RedisConnection:
    """Owns redis-py's `client` for one Redis, a Cluster, or the primary that Sentinel names.

    `kind` is "single", "cluster" or "sentinel". Its `str` has no password.
    """

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            scheme, _, kind = parts.scheme.partition("+")
            query = dict(parse_qsl(parts.query))
            self.kind = kind or "single"
            self.store_options = {name: query.pop(name) for name in _STORE_OPTIONS if name in query}
            self.sentinel: Any = None
            self._shown = f"{parts.scheme}://{_addresses(parts)}{parts.path}"
            self._plain_url = parts._replace(scheme=scheme, query=urlencode(query))
            with self.errors():
                self.client: Any = self._connect_by_sentinel() if kind == "sentinel" else self._connect()
                self.client.ping()
        except (ValueError, TypeError):
            raise InputError(
                "This is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], password percent-encoded; "
                "or redis+sentinel://HOST:PORT[,HOST:PORT]/NAME."
            ) from None

    def __str__(self) -> str:
        return self._shown

    def _connect(self) -> Any:
        database = self._plain_url.path.strip("/") or "0"
        if not database.isdecimal():
            raise ValueError
        client_class = redis.RedisCluster if self.kind == "cluster" else redis.Redis
        return client_class.from_url(self._plain_url.geturl(), **_DEFAULTS)

    def _connect_by_sentinel(self) -> Any:
        """The URL's user and password are the primary's. Sentinels that have a password take `?sentinel_password=`."""
        primary_name, _, database = self._plain_url.path.strip("/").partition("/")
        if not primary_name:
            raise ValueError
        options = _DEFAULTS | parse_url(self._url_of("unused")._replace(path=f"/{database}").geturl())
        del options["host"]
        options["ssl"] = options.pop("connection_class", None) is not None
        of_sentinels = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl", "retry"))}
        of_sentinels["username"] = options.pop("sentinel_username", None)
        of_sentinels["password"] = options.pop("sentinel_password", None)
        sentinels = [urlsplit(f"//{address}") for address in _addresses(self._plain_url).split(",")]
        addresses = [(sentinel.hostname, sentinel.port or SENTINEL_PORT) for sentinel in sentinels]
        self.sentinel = redis.Sentinel(addresses, sentinel_kwargs=of_sentinels, **options)
        return self.sentinel.master_for(primary_name)

    def _url_of(self, address: str) -> SplitResult:
        credentials, at, _ = self._plain_url.netloc.rpartition("@")
        return self._plain_url._replace(netloc=credentials + at + address)

    def client_of(self, address: str) -> Any:
        """Return a new client for another server, such as a replica, with the same credentials and options."""
        return redis.Redis.from_url(self._url_of(address).geturl(), **_DEFAULTS)

    def close(self) -> None:
        self.client.close()
        for sentinel in self.sentinel.sentinels if self.sentinel else ():
            sentinel.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Raise redis-py's errors as the store's own."""
        try:
            yield
        except (redis.RedisError, exceptions.RedisClusterException) as error:
            raise self.store_error(error) from None

    def store_error(self, error: Exception) -> StoreError:
        if isinstance(error, exceptions.OutOfMemoryError):
            return StoreFull(f"Redis at {self} is full, so nothing was written. Raise maxmemory, or erase.")
        if str(error).startswith("MISCONF"):
            return StoreFull(f"Redis at {self} cannot save to its disk, so nothing was written. Its log says why.")
        if isinstance(error, redis.AuthenticationError) or isinstance(error.__cause__, redis.AuthenticationError):
            return StoreError(f"Redis at {self} refused the user name or password. Give them in the URL.")
        if isinstance(error, exceptions.ReadOnlyError):
            return StoreUnavailable(f"Redis at {self} is a replica, as after a failover. Give the primary's address.")
        if isinstance(error, _AWAY) or str(error).startswith(("BUSY ", "NOREPLICAS")):
            return StoreUnavailable(f"Redis at {self} is not available: {error}")
        return StoreError(f"Redis at {self} answered: {error}")


def _addresses(parts: SplitResult) -> str:
    """Return a URL's HOST:PORT, or several. Raise ValueError if they are malformed, as when they hold a password."""
    addresses = parts.netloc.rpartition("@")[2]
    if "@" in parts.path + parts.query.partition("=")[0] + parts.fragment:
        raise ValueError
    for address in addresses.split(","):
        _ = urlsplit(f"//{address}").port
    return addresses
