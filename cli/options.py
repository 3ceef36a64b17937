"""The options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

DEFAULT_STORE = "./fidstore-data"


def _page_to_write(path: Path | None) -> Path | None:
    """Refuse it before the work is done, not after; and never take a data file for it."""
    if path is not None and not path.absolute().parent.is_dir():
        raise BadParameter(f"there is no folder {path.parent}.")
    if path is not None and path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(15) != b"<!doctype html>":
                raise BadParameter(f"{path} exists, and is not a report.")
    return path


File = Annotated[Path, Argument(help="CSV, TSV or JSON Lines, gzipped or not, or Parquet.", show_default=False)]
SpecFile = Annotated[Path, Option("--spec", envvar="FIDSTORE_SPEC", help="The spec, a TOML file.")]
OptionalSpec = Annotated[Path | None, Option("--spec", envvar="FIDSTORE_SPEC", help="The spec, if the store has none.")]
StoreUrl = Annotated[str, Option("--store", envvar="FIDSTORE_STORE", help="A folder, memory://, redis:// or http://.")]
Name = Annotated[str | None, Option(envvar="FIDSTORE_NAME", help="The namespace in the store.")]
Device = Annotated[str, Option(help="Where torch runs the dense model, such as cuda.")]
BatchSize = Annotated[int, Option(min=1, max=100_000, help="Rows that are predicted, then learned.")]
Hide = Annotated[list[str] | None, Option(help="Slots that the model does not get, such as companions, as A,B.")]
Report = Annotated[Path | None, Option(dir_okay=False, callback=_page_to_write, help="Write an HTML report here.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

LABEL_HELP = "The column to predict. With no header, its position from 1."
Label = Annotated[str | None, Option(help=f"{LABEL_HELP} A spec is then inferred.")]
Time = Annotated[str | None, Option(help="The column of event times, which then drive forgetting.")]
TimeFormat = Annotated[str | None, Option(help="How times are spelt, if the file leaves doubt, as %d/%m/%Y.")]
Decimal = Annotated[str | None, Option(help='The decimal mark, "," or ".", if the file leaves doubt.')]
Group = Annotated[str | None, Option(help="The column whose rows, such as one impression's, stay in one batch.")]
Weight = Annotated[str | None, Option(help="The column of sample weights.")]
Ignore = Annotated[list[str] | None, Option(help="Columns that are not features, as A,B.")]


def names(lists: list[str] | None) -> list[str]:
    """Return the names in repeated, comma-separated options."""
    return [name.strip() for each in lists or () for name in each.split(",") if name.strip()]


def namespace_of(file: Path) -> str:
    return file.name.split(".")[0][:64] or "default"
