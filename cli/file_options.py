"""The arguments and options of every command that reads files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="CSV, TSV, JSON Lines or Parquet, or a folder of parts.", show_default=False),
]
Separator = Annotated[str | None, Option(help='What parts the cells of a text file, such as "::", space or tab.')]
Encoding = Annotated[str | None, Option(help="The encoding of a text file that is not UTF-8, such as cp1252.")]
