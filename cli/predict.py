"""fidstore predict."""

import sys
from contextlib import closing
from typing import Annotated

from typer import Option

from ..common.errors import InputError
from . import options
from .file_options import Encoding, Files, Separator


def predict(
    files: Files,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    model: Annotated[str | None, Option(help="The model's class, as pkg.mod:Class, if it is your own.")] = None,
    separator: Separator = None,
    encoding: Encoding = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Print nan for an unreadable row.")] = False,
    device: options.Device = "cpu",
) -> None:
    """Print a line for each row, with the newest model's prediction for each task. Nothing is learned."""
    import numpy as np

    from ..ctr import Predictor
    from ..featurizer.files import DataSet, Dialect, read_batches
    from ..store import open_store
    from .train.progress import Progress
    from .train.reporting import as_lines
    from .unknown_values import UnknownValues

    dialect = Dialect(separator, encoding)
    with open_store(store, name=name) as opened, closing(UnknownValues(opened)) as unknown:
        predictor = Predictor(opened, model=model, device=device)
        featurizer = predictor.newest()[0].featurizer
        progress = Progress()

        def skip(error: InputError) -> None:
            progress.skip(error)
            sys.stdout.write(as_lines(np.full((1, len(featurizer.spec.targets) or 1), np.nan)))

        batches = read_batches(
            DataSet(files),
            featurizer,
            skip=skip if skip_bad_rows else None,
            dialect=dialect,
            count_known=unknown.count_known,
        )
        with closing(batches):
            for batch in batches:
                newest = predictor.newest()[0]  # a trainer may publish another while a long file is read
                sys.stdout.write(as_lines(predictor.predict(newest, batch)))
                unknown.add(batch)
        sys.stdout.flush()
        for warning in unknown.warnings():
            print(warning, file=sys.stderr)
