"""What a text file cannot say about itself."""

from dataclasses import dataclass
from typing import Self

from ...common.errors import InputError, quote
from ..spec.spec import Spec

_LONGEST_SEPARATOR = 16
_SPELLINGS = {
    "\t": ("tab", "\\t", "\\\\t", "t", "`t", "^i", "<tab>", "\\x09", "\\011", "$\\t"),  # a shell turns a bare \t to t
    " ": ("space", "\\s", "\\x20"),
    "\x01": ("\\x01", "\\001", "\\u0001", "\\1", "^a"),  # Hive's
    ",": ("comma",),
    ";": ("semicolon",),
    "|": ("pipe", "bar", "\\|"),
}
_SEPARATOR_BY_SPELLING = {spelling: separator for separator, each in _SPELLINGS.items() for spelling in each}


@dataclass(frozen=True)
class Dialect:
    r"""A file's separator and encoding. Without them, the separator is found from the first lines, and it is UTF-8.

    >>> Dialect("TAB").separator, Dialect("\\t").separator, Dialect("::").separator
    ('\t', '\t', '::')
    """

    separator: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            object.__setattr__(self, "separator", _read_separator(self.separator))
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"{quote(self.encoding)} is not a text encoding. Give, say, --encoding cp1252 or --encoding utf-16."
                ) from None

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec.separator, spec.encoding)

    @property
    def keys(self) -> dict[str, str]:
        """What is given, by its key in a spec."""
        return {key: value for key, value in vars(self).items() if value is not None}

    def over(self, spec: Spec) -> "Dialect":
        """Return this dialect, with the spec's keys for what it does not give."""
        return Dialect(self.separator or spec.separator, self.encoding or spec.encoding)

    def put_in(self, spec: Spec) -> Spec:
        """Return the spec with what is given here in place of its own keys."""
        return Spec.from_dict(spec.to_dict() | self.keys) if self.keys else spec


def _read_separator(typed: str) -> str:
    separator = _SEPARATOR_BY_SPELLING.get(typed.lower(), typed)
    is_text = not any("\ud800" <= character <= "\udfff" for character in separator)
    if not (0 < len(separator) <= _LONGEST_SEPARATOR and is_text and {'"', "\n", "\r"}.isdisjoint(separator)):
        raise InputError(
            f"{quote(typed)} cannot be a separator. Give --separator 1 to {_LONGEST_SEPARATOR} characters, "
            "with no quote or line break, or the word tab or space."
        )
    return separator


NO_DIALECT = Dialect()
