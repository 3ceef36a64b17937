"""Naming a model of the user's own, as `package.module:Class`.

Importing a module runs its code. Callers can write to the store, so a name that was read from there is only ever
compared with the one that the user gave. It is never imported on the store's word.
"""

import re
from typing import Protocol

from ...common.errors import ModelNotGiven, quote

_CLASS_NAME = re.compile(r"[\w.]{1,200}:[\w.]{1,200}")


class _Design(Protocol):
    @property
    def model(self) -> str: ...


def is_custom(model: str) -> bool:
    """Whether this names a class of the user's, and not a built-in model."""
    return ":" in model


def require_flag(design: _Design, given_model: str | None) -> None:
    """Raise `ModelNotGiven` if a design from a store names a class that the user has not named too.

    Call this before building a `Network` from such a design. A built-in model needs no flag.
    """
    if not is_custom(design.model) or design.model == given_model:
        return
    name = design.model if _CLASS_NAME.fullmatch(design.model) else quote(design.model)
    instead = "" if given_model is None else f", not {quote(given_model)}"
    raise ModelNotGiven(
        f"The published model is the class {name}{instead}. Code is never loaded from a name in the store. "
        f"If you trust that class, start again with --model {name} (in Python, the argument model)."
    )
