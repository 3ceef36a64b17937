"""fidstore widths."""

import sys
from typing import Annotated, Literal

from typer import Option

from . import options


def widths(
    file: options.File,
    budget: Annotated[str, Option(help=f"The most for this file's table: {options.BUDGET_HELP}.")],
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    method: Annotated[Literal["popularity", "search"], Option(help="A rule, or gates learned online.")] = "popularity",
) -> None:
    """Print the spec with a dim for each slot, up to its present one, such that the table fits a budget."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.inference.infer import Roles
    from ..simulation.comparison import Comparison
    from ..simulation.widths import Widths

    roles = Roles(label, time, group, weight, options.names(ignore), time_format, decimal)
    text = options.given_or_inferred_spec(file, spec, roles)
    comparison = Comparison(file, Spec.loads(text))
    chooser = Widths(comparison, options.budget_bytes(budget, comparison.measure(comparison.spec).bytes))
    dims = chooser.by_search() if method == "search" else chooser.by_popularity()
    document = tomlkit.parse(text)
    for slot, dim in dims.items():
        document["slots"][slot]["dim"] = dim  # pyright: ignore[reportIndexIssue]
    sys.stdout.buffer.write(tomlkit.dumps(document).encode())
