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
_OWN_OPTIONS = ("shards", "replica", "sentinel_username", "sentinel_password")  # in a URL, but not redis-py's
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
            self.options = {name: query.pop(name) for name in _OWN_OPTIONS if name in query}
            self.sentinel: Any = None
            self._shown = f"{parts.scheme}://{_addresses(parts)}{parts.path}"
            self._plain_url = parts._replace(scheme=scheme, query=urlencode(query))
            with self.errors():
                self.client: Any = self._connect_by_sentinel() if kind == "sentinel" else self._connect()
                self.client.time()  # not PING, which a Redis that cannot save refuses
        except (ValueError, TypeError):
            raise InputError(
                "This is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], password percent-encoded; "
                "or redis+sentinel://HOST:PORT[,HOST:PORT]/NAME."
            ) from None

    def __str__(self) -> str:
        return self._shown

    def _connect(self) -> Any:
        if not self._database.isdecimal():
            raise ValueError
        client_class = redis.RedisCluster if self.kind == "cluster" else redis.Redis
        return client_class.from_url(self._plain_url.geturl(), **_DEFAULTS)

    def _connect_by_sentinel(self) -> Any:
        """The URL's user and password are the primary's. Sentinels that have a password take `?sentinel_password=`."""
        primary_name = self._plain_url.path.strip("/").partition("/")[0]
        if not (primary_name and self._database.isdecimal()):
            raise ValueError
        options = _DEFAULTS | self._options_of("unused")
        del options["host"]
        options["ssl"] = options.pop("connection_class", None) is not None
        of_sentinels = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl", "retry"))}
        of_sentinels["username"] = self.options.get("sentinel_username")
        of_sentinels["password"] = self.options.get("sentinel_password")
        sentinels = [urlsplit(f"//{address}") for address in _addresses(self._plain_url).split(",")]
        addresses = [(sentinel.hostname or "", sentinel.port or SENTINEL_PORT) for sentinel in sentinels]
        self.sentinel = redis.Sentinel(addresses, sentinel_kwargs=of_sentinels, **options)
        return self.sentinel.master_for(primary_name)

    @property
    def _database(self) -> str:
        path = self._plain_url.path.strip("/")
        if self.kind == "sentinel":
            path = path.partition("/")[2]
        return path or "0"

    def _options_of(self, address: str) -> dict[str, Any]:
        """Return redis-py's options for the server at an address, as the URL gives them."""
        credentials, at, _ = self._plain_url.netloc.rpartition("@")
        return parse_url(
            self._plain_url._replace(netloc=credentials + at + address, path=f"/{self._database}").geturl()
        )

    def client_of(self, address: str, timeout: float) -> Any:
        """Return a new client for another server, such as a replica, with the same credentials and options."""
        options = _DEFAULTS | self._options_of(address)
        options |= {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        return redis.Redis.from_pool(redis.ConnectionPool(**options))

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
