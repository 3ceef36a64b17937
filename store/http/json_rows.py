"""JSON bodies that hold a caller's raw rows."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...featurizer.parsing.text import to_text


def write_json(fields: Mapping[str, Any]) -> bytes:
    """Return a body. This is not orjson, which refuses an integer past 64 bits; an ID may be one.

    >>> write_json({"rows": [{"item": np.int64(7), "day": np.datetime64("2024-05-01")}]})
    b'{"rows":[{"item":7,"day":"2024-05-01"}]}'
    """
    try:
        return json.dumps(fields, default=_plain, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"Rows should be a list of dicts, and these cannot be sent: {error}") from None


def _plain(value: Any) -> Any:
    """Turn what JSON lacks into what the featurizer would read in the same way."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item()
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    return to_text(value)
