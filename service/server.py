"""Runs the app on uvicorn."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ..featurizer.errors import InputError, quote
from ..store import Store
from ..store.client import check_token
from ..store.warming import warm_up
from .access import Access, is_loopback
from .app import create_app


def bind(host: str, port: int, access: Access) -> socket.socket:
    """Claim an address; 0 is any free port. Nobody can connect until a server runs on it."""
    if access.token:
        check_token(access.token)
    elif not (is_loopback(host) or access.hosts):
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


def make_server(store: Store, access: Access) -> uvicorn.Server:
    """Return a server whose kernels are compiled. Start it with `run(sockets=[listener])`."""
    warm_up(store.spec)
    config = uvicorn.Config(
        create_app(store, access),
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that it is they who close
        timeout_graceful_shutdown=20,
    )
    return uvicorn.Server(config)


@contextmanager
def serving(store: Store, access: Access | None = None) -> Iterator[str]:
    """Serve on a free loopback port from another thread, and give the URL."""
    access = access or Access()
    with bind("127.0.0.1", 0, access) as listener:
        server, url = make_server(store, access), url_of(listener)
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]], name="fidstore-service", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
