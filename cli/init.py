"""fidstore init."""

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
