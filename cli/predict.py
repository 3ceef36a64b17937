"""fidstore predict."""

import sys
from contextlib import closing
from typing import Annotated

from typer import Option

from . import options
from .file_options import Encoding, Files, Separator


def predict(
    files: Files,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    model: Annotated[str | None, Option(help="The model's class, as pkg.mod:Class, if it is your own.")] = None,
    separator: Separator = None,
    encoding: Encoding = None,
    device: options.Device = "cpu",
) -> None:
    """Print a line for each row, with the newest model's prediction for each task. Nothing is learned."""
    from ..ctr import Predictor
    from ..featurizer.files import DataSet, Dialect, read_batches
    from ..store import open_store
    from .train.reporting import as_lines
    from .unknown_values import UnknownValues

    dialect = Dialect(separator, encoding)
    with open_store(store, name=name) as opened, closing(UnknownValues(opened)) as unknown:
        predictor = Predictor(opened, model=model, device=device)
        featurizer = predictor.newest()[0].featurizer
        batches = read_batches(DataSet(files), featurizer, dialect=dialect, count_known=unknown.count_known)
        with closing(batches):
            for batch in batches:
                newest = predictor.newest()[0]  # a trainer may publish another while a long file is read
                sys.stdout.write(as_lines(predictor.predict(newest, batch)))
                unknown.add(batch)
        sys.stdout.flush()
        for warning in unknown.warnings():
            print(warning, file=sys.stderr)
