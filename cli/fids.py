"""fidstore fids."""

import sys

from . import options

_ROWS_PER_WRITE = 256


def fids(file: options.File, spec: options.SpecFile) -> None:
    """Print each row's FIDs as a JSON object: {slot: [fid, ...]}."""
    import orjson

    from ..featurizer import Featurizer, Spec, rebatch
    from ..featurizer.files import read_batches

    featurizer = Featurizer(Spec.load(spec), outcomes="ignored")
    for batch in rebatch(read_batches(file, featurizer), _ROWS_PER_WRITE):
        by_slot = batch.split(list(map(str, batch.fids.tolist())))
        rows = (dict(zip(by_slot, row, strict=True)) for row in zip(*by_slot.values(), strict=True))
        sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, rows)) + b"\n")
    sys.stdout.flush()
