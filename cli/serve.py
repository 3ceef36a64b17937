"""fidstore serve."""

import os
import signal
import sys
from typing import Annotated

from typer import BadParameter, Option

from . import options

DEFAULT_PORT = 8000


def _port(text: str | int) -> int:
    """Read --port. For a Service named fidstore, Kubernetes sets FIDSTORE_PORT=tcp://ADDRESS:PORT in every pod.

    That is where others reach the Service, and not where this process should listen, so it is ignored.
    """
    text = str(text).strip()
    if text == os.environ.get("FIDSTORE_PORT") and text.startswith(("tcp://", "udp://", "sctp://")):
        return DEFAULT_PORT
    if not (text.isdecimal() and int(text) <= 65535):
        raise BadParameter(f"{text!r} is not a number from 0 to 65535.")
    return int(text)


def serve(
    spec: options.OptionalSpec = None,
    columns: Annotated[
        list[str] | None,
        Option(envvar="FIDSTORE_COLUMNS", help="In place of a spec: hash these columns, as A,B, as text."),
    ] = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    host: Annotated[str, Option(envvar="FIDSTORE_HOST", help="Beyond loopback, set FIDSTORE_TOKEN.")] = "127.0.0.1",
    port: Annotated[
        int, Option(envvar="FIDSTORE_PORT", parser=_port, metavar="PORT", help="0 takes a free one.")
    ] = DEFAULT_PORT,
    allow_host: Annotated[
        list[str] | None, Option(envvar="FIDSTORE_ALLOW_HOST", help="With no token: other names that callers may use.")
    ] = None,
    workers: Annotated[int, Option(envvar="FIDSTORE_WORKERS", min=1, max=256, help="Processes.")] = 1,
    access_log: Annotated[
        bool, Option("--access-log", envvar="FIDSTORE_ACCESS_LOG", help="Log every request.")
    ] = False,
    cache: Annotated[
        str, Option(envvar="FIDSTORE_CACHE", help="The most memory for cached rows, in each worker.")
    ] = "256MB",
    max_staleness: Annotated[
        str | None,
        Option(envvar="FIDSTORE_MAX_STALENESS", help="Such as 1s: answer from the cache, up to this far behind."),
    ] = None,
) -> None:
    """Serve a store over HTTP."""
    from ..featurizer import Spec
    from ..service import Access
    from ..service.server import Worker, bind, make_server, run_workers, url_of
    from ..store import open_store
    from ..store.open import is_in_memory

    if spec and columns:
        raise BadParameter("give --spec or --columns, not both.")
    given = None
    if columns:
        given = Spec.for_columns(options.names(columns))
    elif spec:
        given = Spec.load(spec)
    if workers > 1 and is_in_memory(store):
        raise BadParameter("each worker would have a memory:// store of its own. Give a folder or a Redis.")
    access = Access(
        token=os.environ.get("FIDSTORE_TOKEN") or None,
        read_token=os.environ.get("FIDSTORE_READ_TOKEN") or None,
        hosts=tuple(host.lower() for host in options.names(allow_host)),
    )
    # Once it has stopped, uvicorn raises SIGTERM again. An exit, unlike the default action, still closes the store.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    with (
        bind(host, port, access) as listener,
        open_store(store, given, name=name, cache=cache, max_staleness=max_staleness) as opened,
    ):
        server = make_server(opened, access, every_request=access_log)
        url = url_of(listener)
        listener.listen()
        print(f"Serving {opened.spec.name} at {url} ; the API's docs are at {url}/docs", file=sys.stderr, flush=True)
        if workers == 1:
            server.run(sockets=[listener])
        else:
            opened.close()
            run_workers(Worker(store, opened.spec.name, cache, access, max_staleness), workers, listener, access_log)
