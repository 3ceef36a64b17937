"""fidstore predict."""

import sys

from . import options


def predict(
    file: options.File,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    device: options.Device = "cpu",
) -> None:
    """Print a probability for each row of a file, from the store's newest model. Nothing is learned."""
    from ..ctr import Predictor
    from ..featurizer.files import read_batches
    from ..store import open_store
    from .train.reporting import as_lines

    with open_store(store, name=name) as opened:
        predictor = Predictor(opened, device=device)
        for batch in read_batches(file, predictor.newest()[0].featurizer):
            newest = predictor.newest()[0]  # a trainer may publish another while a long file is read
            sys.stdout.write(as_lines(predictor.predict(newest, batch)))
    sys.stdout.flush()
