"""fidstore serve."""

import logging
import os
import re
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from . import options

DEFAULT_PORT = 8000
_NEEDS_WINDOW = '--learn needs to know how long to wait for a click. Put join_window = "10m", say, in the spec.'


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


def _root_path(text: str) -> str:
    path = text.rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*", path):
        raise BadParameter(f"{text!r} is not a path such as /fidstore, of letters, digits and . _ ~ -")
    return path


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
    learn: Annotated[
        bool, Option("--learn", envvar="FIDSTORE_LEARN", help="Also run the learner, which learns from feedback.")
    ] = False,
    learn_if_joined: Annotated[
        bool, Option("--learn-if-joined", help="As --learn if the spec has a join_window; otherwise only serve.")
    ] = False,
    model: Annotated[
        str | None,
        Option(
            help="package.module:Class, to serve a model of your own. With --learn, also a built-in model's name.",
        ),
    ] = None,
    root_path: Annotated[
        str,
        Option(
            envvar="FIDSTORE_ROOT_PATH",
            parser=_root_path,
            metavar="PATH",
            help="The prefix, such as /fidstore, that a proxy in front takes off each path.",
        ),
    ] = "",
    snapshots: Annotated[
        Path | None, Option(file_okay=False, help="With --learn: keep a few exports in this folder, to roll back to.")
    ] = None,
) -> None:
    """Serve a store over HTTP."""
    from ..common.errors import quote, suggest
    from ..ctr.models import MODELS
    from ..ctr.models.custom import is_custom
    from ..featurizer import Spec
    from ..service import Access
    from ..service.server import Worker, bind, make_server, prepare_workers, run_workers, url_of
    from ..store import open_store
    from ..store.open import is_in_memory, is_service
    from .supervisor import supervised_learner

    if spec and columns:
        raise BadParameter("give --spec or --columns, not both.")
    given = None
    if columns:
        given = Spec.for_columns(options.names(columns))
    elif spec:
        given = Spec.load(spec)
    if workers > 1 and is_in_memory(store):
        raise BadParameter("each worker would have a memory:// store of its own. Give a folder or a Redis.")
    may_learn = learn or learn_if_joined
    if may_learn and (is_in_memory(store) or is_service(store)):
        raise BadParameter("the learner is another process, and needs the store itself. Give a folder or a Redis.")
    is_built_in = model is not None and not is_custom(model)
    if not may_learn and (is_built_in or snapshots):
        raise BadParameter("--snapshots, and --model with a built-in model, go with --learn.")
    if model is not None and is_built_in and model not in MODELS:
        raise BadParameter(f"there is no model {quote(model)}. {suggest(model, MODELS)}")
    if model is not None and not is_built_in:
        from ..ctr.network.custom_class import import_class  # imports torch

        import_class(model)  # a mistake in its name stops the command now, and not when a model is published
    if learn and given is not None and given.join_window is None:  # before that spec is stored
        raise BadParameter(_NEEDS_WINDOW)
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
        ExitStack() as stack,
    ):
        if learn and opened.spec.join_window is None:
            raise BadParameter(_NEEDS_WINDOW)
        server = None
        if workers == 1:
            server = make_server(opened, access, every_request=access_log, model=model, root_path=root_path)
        else:
            prepare_workers(opened.spec, access_log)
        url = url_of(listener)
        listener.listen()
        print(f"Serving {opened.spec.name} at {url} ; the API's docs are at {url}/docs", file=sys.stderr, flush=True)
        if may_learn and opened.spec.join_window is not None:
            given_options = {"--model": model, "--snapshots": snapshots}
            learner_options = [f"{option}={value}" for option, value in given_options.items() if value is not None]
            report = logging.getLogger("fidstore.learner").info
            stack.enter_context(supervised_learner(store, opened.spec.name, learner_options, report))
        if server is not None:
            server.run(sockets=[listener])
        else:
            opened.close()
            worker = Worker(store, opened.spec.name, cache, access, max_staleness, model)
            run_workers(worker, workers, listener, access_log, root_path)
