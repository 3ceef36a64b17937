"""A page as plain data. The reports and the console are built from these, and `service/report.py` draws them.

    Page: a title, a verdict, and sections
      Section: a question, its answer, and blocks
        Figures | Table | LineChart | Text | Commands

Every string is shown as text, whatever it holds. A number is given as a number, with the unit to show it in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .display import Unit, Value

Tone = Literal["good", "warning", "bad", "neutral"]


@dataclass(frozen=True)
class Verdict:
    """An answer in one line, such as the pick or whether the model learns, and then the rule and the reason."""

    headline: str
    reason: str = ""
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Figure:
    """One number or word, shown large. The note says what it means, or what to compare it with."""

    label: str
    value: Value
    note: str = ""
    unit: Unit = "number"
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]
    title: str = ""


@dataclass(frozen=True)
class Column:
    """The meaning is printed under the table."""

    heading: str
    meaning: str = ""
    unit: Unit = "number"


@dataclass(frozen=True)
class Table:
    """The first column names the row. `marked` gives the rows to highlight, by index, each with a word or two."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Value]]
    title: str = ""
    marked: Mapping[int, str] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True)
class Axis:
    """A logarithmic axis is drawn linear if it has a value of zero or less, or spans less than a factor of ten."""

    label: str
    unit: Unit = "number"
    log: bool = False
    from_zero: bool = False


@dataclass(frozen=True)
class Line:
    """A name has one colour throughout a page, and no other name has it. A y of None or NaN leaves a gap.

    "dots" marks each point. A "reference", such as the base rate or a perfect model, is dashed.
    """

    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    style: Literal["line", "dots", "reference"] = "line"


@dataclass(frozen=True)
class LineChart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    note: str = ""


@dataclass(frozen=True)
class Text:
    """A paragraph. With a tone other than neutral, it stands out."""

    text: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Commands:
    """Lines to copy into a shell. They are already quoted."""

    title: str
    lines: Sequence[str]


Block = Figures | Table | LineChart | Text | Commands


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Page:
    """`runs` is not drawn. It is kept in the file as JSON, for programs, in the element whose id is "runs"."""

    title: str
    sections: Sequence[Section]
    verdict: Verdict | None = None
    subtitle: str = ""
    runs: Sequence[Mapping[str, Any]] = ()
