"""The connection to a Redis, and what its errors mean."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import MasterDownError, OutOfMemoryError, ReadOnlyError
from redis.retry import Retry

from ....featurizer.errors import InputError, StoreError, StoreFull, StoreUnavailable
from ..base import Backend, Server
from .backend import RedisBackend, head_key

_NAMES = "fidstore:namespaces"
TIMEOUT_SECONDS = 3


class RedisServer(Server):
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._shown = f"{parts.scheme}://{parts.hostname}:{parts.port or 6379}{parts.path}"
            if not (parts.path.strip("/") or "0").isdecimal():
                raise ValueError("The path is not a database number")
            # One resend replaces a connection that died while idle. Every script is safe to run twice.
            self.client = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                socket_read_size=2**18,
                retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
            )
        except ValueError:
            raise InputError(
                "This is not a Redis URL. Write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], password percent-encoded."
            ) from None

    def __str__(self) -> str:
        return self._shown

    def documents(self) -> dict[str, bytes]:
        with self.errors():
            names = sorted(name.decode() for name in self.client.smembers(_NAMES))  # pyright: ignore
            documents = {name: self.client.hget(head_key(name), "document") for name in names}
        return {name: document for name, document in documents.items() if isinstance(document, bytes)}

    def open(self, name: str, document: bytes) -> Backend:
        with self.errors():
            self._check_settings()
            backend = RedisBackend(self.client, name, document, _NAMES, self.errors)
            backend.create()
        return backend

    def _check_settings(self) -> None:
        info = self.client.info("memory") | self.client.info("server")
        if int(str(info["redis_version"]).split(".")[0]) < 7:
            raise StoreError(f"Redis at {self} is version {info['redis_version']}; fidstore needs 7 or later.")
        # The volatile policies drop only keys that expire, and none of ours does.
        if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
            raise StoreError(
                f"Redis at {self} has maxmemory-policy {info['maxmemory_policy']}, and would drop rows when full. "
                "Set it to noeviction."
            )

    def close(self) -> None:
        self.client.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            raise StoreError(f"Redis at {self} refused the user name or password. Give them in the URL.") from None
        except OutOfMemoryError:
            raise StoreFull(f"Redis at {self} is full, so nothing was written. Raise maxmemory, or sweep.") from None
        except redis.RedisError as error:
            away = redis.ConnectionError | redis.TimeoutError | ReadOnlyError | MasterDownError
            if isinstance(error, away) or str(error).startswith("BUSY"):
                raise StoreUnavailable(f"Redis at {self} is not available: {error}") from None
            raise StoreError(f"Redis at {self} answered: {error}") from None
