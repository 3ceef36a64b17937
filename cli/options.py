"""The options that several commands share, and how their values are read."""

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from ..featurizer.inference.roles import Roles

DEFAULT_STORE = "./fidstore-data"
BUDGET_HELP = "such as 240KB, or 10% of the full table"


def escape_bytes(text: str) -> str:
    r"""Write each byte of a file's name or an argument that is not UTF-8 as an escape.

    Python holds such bytes as the code points U+DC80 to U+DCFF, which cannot be stored or sent as text.

    >>> print(escape_bytes(b"caf\xe9.csv".decode(errors="surrogateescape")))
    caf\xe9.csv
    """
    return re.sub("[\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) - 0xDC00:02x}", text)


def _read_name(name: str | None) -> str | None:
    return None if name is None else escape_bytes(name)


def _check_report_path(path: Path | None) -> Path | None:
    """Refuse a bad path before the work is done, and never write a report over a file of another kind."""
    if path is None:
        return None
    if not path.absolute().parent.is_dir():
        raise BadParameter(f"there is no folder {path.parent}.")
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(15) != b"<!doctype html>":
                raise BadParameter(f"{path} exists, and is not a report.")
    return path


File = Annotated[Path, Argument(help="CSV, TSV, JSON Lines or Parquet, or a folder of parts.", show_default=False)]
SpecFile = Annotated[Path, Option("--spec", envvar="FIDSTORE_SPEC", help="The spec, a TOML file.")]
OptionalSpec = Annotated[Path | None, Option("--spec", envvar="FIDSTORE_SPEC", help="The spec, if the store has none.")]
StoreUrl = Annotated[str, Option("--store", envvar="FIDSTORE_STORE", help="A folder, memory://, redis:// or http://.")]
Name = Annotated[str | None, Option(envvar="FIDSTORE_NAME", callback=_read_name, help="The namespace in the store.")]
Device = Annotated[str, Option(help="Where torch runs the dense model, such as cuda.")]
BatchSize = Annotated[int, Option(min=1, max=100_000, help="Rows that are predicted, then learned.")]
Hide = Annotated[list[str] | None, Option(help="Slots that the model does not get, such as companions, as A,B.")]
Report = Annotated[Path | None, Option(dir_okay=False, callback=_check_report_path, help="Write an HTML report here.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

LABEL_HELP = "The column to predict, or several as A,B. With no header, its position from 1."
Label = Annotated[str | None, Option(help=f"{LABEL_HELP} A spec is then inferred.")]
Positive = Annotated[
    list[str] | None,
    Option(help='What counts as a click, such as ">=4" or buy,cart. For one of several labels, "rating:>=4".'),
]
Loss = Annotated[
    list[str] | None, Option(help="mse, to predict the label's number itself. For one of several labels, COLUMN:mse.")
]
Time = Annotated[str | None, Option(help="The column of event times, which then drive forgetting.")]
TimeFormat = Annotated[str | None, Option(help="How times are spelt, if the file leaves doubt, as %d/%m/%Y.")]
Decimal = Annotated[str | None, Option(help='The decimal mark, "," or ".", if the file leaves doubt.')]
Group = Annotated[str | None, Option(help="The column whose rows, such as one impression's, stay in one batch.")]
Weight = Annotated[str | None, Option(help="The column of sample weights.")]
Ignore = Annotated[list[str] | None, Option(help="Columns that are not features, as A,B.")]
Keep = Annotated[list[str] | None, Option(help="Columns that look like outcomes, but are features, as A,B.")]


def names(lists: list[str] | None) -> list[str]:
    """Return the names in repeated, comma-separated options."""
    return [name.strip() for each in lists or () for name in each.split(",") if name.strip()]


def namespace_of(path: PathLike[str]) -> str:
    """Return the namespace that is named after a file, or after the folder of a data set."""
    from ..featurizer.files import DataSet

    return namespace_from((path if isinstance(path, DataSet) else DataSet([path])).name)


def namespace_from(name: str) -> str:
    """Return a file's or a stream's name up to the first dot."""
    return escape_bytes(name).split(".")[0][:64] or "default"


def given_or_inferred_spec(file: PathLike[str], spec: Path | None, roles: "Roles") -> str:
    """Return the text of the spec that is inferred from --label and the like, or of --spec with what options add."""
    import tomlkit

    from ..featurizer import Spec
    from ..featurizer.inference.infer import infer_file

    if spec is None and roles.label is not None:
        return infer_file(file, roles, namespace_of(file))
    if spec is None:
        raise BadParameter('give --label and the like, to have a spec inferred; or a --spec that has "label".')
    given = Spec.load(spec)
    written = given.to_dict()
    added = {key: value for key, value in roles.applied_to(given).to_dict().items() if written.get(key) != value}
    document = tomlkit.parse(spec.read_text(encoding="utf-8-sig"))
    document.update(added)
    return tomlkit.dumps(document)


def budget_bytes(text: str, full_bytes: int) -> int:
    """Read a budget that is given as a size, or as a percentage of the full table's bytes."""
    from ..common.units import parse_size

    try:
        return int(full_bytes * float(text[:-1]) / 100) if text.endswith("%") else parse_size(text)
    except (ValueError, OverflowError):
        raise BadParameter(f"{text!r} is not a budget, {BUDGET_HELP}.") from None
