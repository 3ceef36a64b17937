"""Importing a model class of the user's own, and reporting what goes wrong inside it."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from ...common.errors import BadModel

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent), pkgutil.__file__, importlib.__file__)


@contextmanager
def blamed_on(name: str, what: str) -> Iterator[None]:
    """Raise any error as a `BadModel` that names the user's innermost line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not each.filename.startswith(("<", *_NOT_THE_USERS))]
        where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        reason = " ".join(str(error).split())[:500]
        raise BadModel(f"The model {name} {what}: {type(error).__name__}: {reason}{where}") from error


def import_class(name: str) -> type[nn.Module]:
    """Look among the installed packages, on PYTHONPATH, and last in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    with blamed_on(name, "cannot be imported as package.module:Class from the working directory or PYTHONPATH"):
        found = pkgutil.resolve_name(name)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise BadModel(f"The model {name} should be a subclass of torch.nn.Module.")
    return found
