"""fidstore init."""

import sys
from typing import Annotated

from typer import Option

from . import file_options, options


def init(
    files: file_options.Files,
    label: Annotated[str, Option(help=options.LABEL_HELP)],
    positive: options.Positive = None,
    loss: options.Loss = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    separator: file_options.Separator = None,
    encoding: file_options.Encoding = None,
    name: options.Name = None,
    search_crosses: Annotated[
        bool, Option("--search-crosses", help="Try crosses on the first rows, and keep those that pay.")
    ] = False,
) -> None:
    """Print a spec for a file or a folder, inferred from its first rows."""
    from ..featurizer.files import DataSet, counting_rows
    from ..featurizer.inference.infer import DoubtfulSpec, infer_spec, sample_file
    from ..featurizer.inference.roles import Roles

    roles = Roles(
        label,
        time,
        group,
        weight,
        options.names(ignore),
        time_format,
        decimal,
        positive=positive or (),
        loss=loss or (),
        keep=options.names(keep),
        separator=separator,
        encoding=encoding,
    )
    data_set = DataSet(files)
    sample = sample_file(data_set, roles)
    try:
        text = infer_spec(sample, roles, name or options.namespace_of(data_set))
    except DoubtfulSpec as doubt:
        sys.stdout.buffer.write(doubt.spec_text.encode())
        sys.stdout.flush()
        raise
    if search_crosses:
        from ..ctr.training.cross_search import with_crosses

        with counting_rows(str(data_set)):
            text = with_crosses(text, sample)
    sys.stdout.buffer.write(text.encode())
