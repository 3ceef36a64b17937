"""The fidstore command. A new command is a file here and a line in `COMMANDS`.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import atexit
import gc
import os
import sys

import typer

from ..common.errors import FidstoreError
from . import (
    apply,
    compare,
    demo,
    drop,
    erase,
    evaluate,
    export,
    fids,
    fit,
    import_,
    init,
    inspect,
    learner,
    predict,
    serve,
    simulate,
    widths,
)
from .options import escape_bytes
from .train import command as train

COMMANDS = {
    "demo": demo.demo,
    "init": init.init,
    "fit": fit.fit,
    "fids": fids.fids,
    "train": train.train,
    "learner": learner.learner,
    "predict": predict.predict,
    "evaluate": evaluate.evaluate,
    "serve": serve.serve,
    "simulate": simulate.simulate,
    "compare": compare.compare,
    "widths": widths.widths,
    "inspect": inspect.inspect,
    "apply": apply.apply,
    "erase": erase.erase,
    "export": export.export,
    "import": import_.import_,
    "drop": drop.drop,
}

app = typer.Typer(
    help="Feature IDs and embeddings that learn online.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    # A batch's operations are too small to share between threads, and idle threads spin on cores that Redis needs.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Importing the libraries makes a million objects that never die. Collect garbage rarely, and not at all on exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="fidstore")
    except FidstoreError as error:
        sys.exit(escape_bytes(f"fidstore: {error}"))
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(escape_bytes(f"fidstore: {where}{error.strerror or error}."))
