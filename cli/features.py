"""The commands that need no store: init, fit and fids."""

import sys
from typing import Annotated

from typer import Option

from . import options


def init(
    file: options.File,
    label: Annotated[str, Option(help=options.LABEL_HELP)],
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    name: options.Name = None,
) -> None:
    """Print a spec for a file, inferred from its first rows."""
    from ..featurizer.inference.infer import Roles, infer_file

    roles = Roles(label, time, group, weight, options.names(ignore), time_format, decimal)
    sys.stdout.buffer.write(infer_file(file, roles, name or options.namespace_of(file)).encode())


def fit(file: options.File, spec: options.SpecFile) -> None:
    """Print a spec with the edges of its uniform, quantile and tree encoders fitted to a file's first rows."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.inference.fitting import fit_edges

    fitted = fit_edges(Spec.load(spec), file)
    document = tomlkit.parse(spec.read_text(encoding="utf-8-sig"))
    for slot, encoder in fitted.items():
        table = tomlkit.inline_table()
        table.update(encoder)
        document["slots"][slot]["encoder"] = table  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())


def fids(file: options.File, spec: options.SpecFile) -> None:
    """Print each row's FIDs as a JSON object: {slot: [fid, ...]}."""
    import orjson

    from ..featurizer import Featurizer, Spec, rebatch
    from ..featurizer.files import read_batches

    for batch in rebatch(read_batches(file, Featurizer(Spec.load(spec), outcomes="ignored")), 256):
        by_slot = batch.split(list(map(str, batch.fids.tolist())))
        rows = (dict(zip(by_slot, row, strict=True)) for row in zip(*by_slot.values(), strict=True))
        sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, rows)) + b"\n")
    sys.stdout.flush()
