"""fidstore widths."""

import sys
from typing import Annotated, Literal

from typer import Option

from . import options
from .file_options import Encoding, Files, Separator
from .tables import print_page


def widths(
    files: Files,
    budget: Annotated[str, Option(help=f"The most for this log's table: {options.BUDGET_HELP}.")],
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    positive: options.Positive = None,
    loss: options.Loss = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Count unreadable rows and go on.")] = False,
    method: Annotated[Literal["popularity", "search"], Option(help="A rule, or gates learned online.")] = "popularity",
) -> None:
    """Print the spec with a dim for each slot, up to its present one, such that the table fits a budget."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.files import DataSet
    from ..featurizer.inference.infer import Roles
    from ..simulation.comparison import Comparison
    from ..simulation.widths import Widths

    log = DataSet(files)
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
    text = options.given_or_inferred_spec(log, spec, roles)
    comparison = Comparison(log, Spec.loads(text), skip_bad_rows=skip_bad_rows)
    chooser = Widths(comparison, options.budget_bytes(budget, comparison.measure(comparison.spec).bytes))
    dims = chooser.by_search() if method == "search" else chooser.by_popularity()
    print_page(chooser.page(dims, method), sys.stderr)
    document = tomlkit.parse(text)
    for slot, dim in dims.items():
        document["slots"][slot]["dim"] = dim  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())
