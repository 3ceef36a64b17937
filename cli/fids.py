"""fidstore fids."""

import sys

from . import options
from .file_options import Encoding, Files, Separator

_ROWS_PER_WRITE = 256


def fids(files: Files, spec: options.SpecFile, separator: Separator = None, encoding: Encoding = None) -> None:
    """Print each row's FIDs as a JSON object: {slot: [fid, ...]}."""
    import orjson

    from ..featurizer import Featurizer, Spec, rebatch
    from ..featurizer.files import DataSet, Dialect, read_batches

    featurizer = Featurizer(Spec.load(spec), outcomes="ignored")
    batches = read_batches(DataSet(files), featurizer, dialect=Dialect(separator, encoding))
    for batch in rebatch(batches, _ROWS_PER_WRITE):
        by_slot = batch.split(list(map(str, batch.fids.tolist())))
        rows = (dict(zip(by_slot, row, strict=True)) for row in zip(*by_slot.values(), strict=True))
        sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, rows)) + b"\n")
    sys.stdout.flush()
