"""The fidstore command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys

import typer

from . import compare, demo, features, manage, predict, serve, simulate
from .train import command as train

app = typer.Typer(
    help="Feature IDs and embeddings that learn online.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo.demo, features.init, features.fit, features.fids, train.train, predict.predict, serve.serve):
    app.command()(command)
for command in (simulate.simulate, compare.compare, compare.widths, manage.inspect, manage.apply, manage.export):
    app.command()(command)
app.command("import")(manage.import_)


def main() -> None:
    # A batch's operations are too small to share, and idle threads spin on the cores that Redis or a service needs.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # The libraries leave a million objects that never die, and looking through them takes a third of the start and end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="fidstore")
    except Exception as error:
        from ..common.errors import FidstoreError

        if isinstance(error, FidstoreError):
            sys.exit(f"fidstore: {error}")
        if isinstance(error, OSError):
            sys.exit(
                f"fidstore: {f'{os.fsdecode(error.filename)}: ' if error.filename else ''}{error.strerror or error}."
            )
        raise
