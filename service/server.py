"""Runs the app on uvicorn: in a thread, in this process, or in several."""

import logging.config
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from ..common.errors import InputError, StoreUnavailable, quote
from ..featurizer import Spec
from ..store import Store, open_store
from ..store.http.connection import check_token
from ..store.http.loopback import is_loopback
from ..store.warmup import warm_up
from .access import Access
from .app import create_app
from .logs import log_settings
from .metrics import SHARED_FOLDER
from .protocol import Http11Protocol


def bind(host: str, port: int, access: Access) -> socket.socket:
    """Return a socket that is bound but does not listen yet. Port 0 is any free port."""
    for token in filter(None, [access.token, access.read_token]):
        check_token(token)
    if not (access.has_token or is_loopback(host) or access.hosts):
        raise InputError(
            f"On {quote(host)} anyone who can reach this machine could read and change the vectors. "
            "Set FIDSTORE_TOKEN; or, on a network that you trust, give the name that callers use as --allow-host."
        )
    listener = None
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener is not None:
            listener.close()
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _config(app: Any, logs: dict[str, Any] | None, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=logs,
        access_log=False,
        http=Http11Protocol,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than that of clients and proxies, so that they close idle connections first
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=120,  # a worker that is compiling kernels or loading torch answers late
        **more,
    )


def make_server(
    store: Store, access: Access, *, every_request: bool | None = None, model: str | None = None, root_path: str = ""
) -> uvicorn.Server:
    """Return a server whose kernels are compiled, and whose model is loaded.

    `every_request` says whether the JSON log has all requests or only failed ones. With None, logging is left alone.
    `model` is the user's class that it may serve. `root_path` is the prefix that a proxy takes off each path.
    """
    warm_up(store.spec)
    logs = None if every_request is None else log_settings(every_request)
    return uvicorn.Server(_config(create_app(store, access, model=model), logs, root_path=root_path))


@contextmanager
def serving(
    store: Store, access: Access | None = None, *, model: str | None = None, root_path: str = ""
) -> Iterator[str]:
    """Serve on a free loopback port from another thread, and give the URL."""
    access = access or Access()
    with bind("127.0.0.1", 0, access) as listener:
        server = make_server(store, access, model=model, root_path=root_path)
        url = url_of(listener)
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]], name="fidstore-service", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@dataclass(frozen=True)
class Worker:
    """Makes a worker's app. It is pickled and sent through a pipe, so no secret shows in the list of processes."""

    url: str
    name: str
    cache: str
    access: Access
    max_staleness: str | None = None
    model: str | None = None

    def __call__(self) -> FastAPI:
        # uvicorn stops all workers if one fails to start, so a new worker waits for a Redis that is away.
        while True:
            try:
                store = open_store(self.url, name=self.name, cache=self.cache, max_staleness=self.max_staleness)
            except StoreUnavailable:
                time.sleep(0.5)
            else:
                warm_up(store.spec)
                return create_app(store, self.access, closes_store=True, model=self.model)


class _Supervisor(Multiprocess):
    """Notices at once when a worker dies during its health check.

    uvicorn keeps the worker's end of the health pipe open. It would wait out the whole time-out, and replace no worker
    meanwhile.
    """

    def keep_subprocess_alive(self) -> None:
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def prepare_workers(spec: Spec, every_request: bool) -> None:
    """Set the log up, and compile the kernels once for all workers. This process needs no model."""
    logging.config.dictConfig(log_settings(every_request))
    warm_up(spec)


def run_workers(
    worker: Worker, workers: int, listener: socket.socket, every_request: bool, root_path: str = ""
) -> None:
    """Run until a signal says stop. A worker that dies is replaced."""
    with tempfile.TemporaryDirectory(prefix="fidstore-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        config = _config(worker, log_settings(every_request), factory=True, workers=workers, root_path=root_path)
        _Supervisor(config, [listener]).run()
