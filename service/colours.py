"""A colour for each name on a page.

The first few names get chosen colours. Each later one gets the colour that is furthest from all those taken, measured
in Oklab, a space in which distance follows what the eye sees.
"""

from functools import cache
from itertools import product

import numpy as np

_FIRST = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#eab308", "#7c4a21")
_GREYS = ("#64748b", "#111827", "#a8b1bf")  # for references
_LEVELS = range(16, 241, 14)  # of red, green and blue in the later colours
_LIGHTNESS = (0.35, 0.8)  # darker colours look alike, and lighter ones fade into the page

_RGB_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_CONES_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


class Colours:
    """A name keeps the colour that it was first given. No two share one, up to some thousands of names."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._first = list(_FIRST)
        self._greys = list(_GREYS)
        self._distances: np.ndarray | None = None  # from each candidate to the nearest colour that is taken

    def of(self, name: str, *, is_reference: bool = False) -> str:
        if name not in self._given:
            unused = self._greys if is_reference and self._greys else self._first
            self._given[name] = unused.pop(0) if unused else self._furthest()
        return self._given[name]

    def _furthest(self) -> str:
        colours, places = _candidates()
        distances = self._distances
        if distances is None:
            distances = np.linalg.norm(places[:, None] - _oklab([*_FIRST, *_GREYS]), axis=2).min(axis=1)
        best = int(distances.argmax())
        self._distances = np.minimum(distances, np.linalg.norm(places - places[best], axis=1))
        return colours[best]


@cache
def _candidates() -> tuple[list[str], np.ndarray]:
    """Return the later colours, and their places in Oklab."""
    colours = [f"#{bytes(channels).hex()}" for channels in product(_LEVELS, repeat=3)]
    places = _oklab(colours)
    darkest, lightest = _LIGHTNESS
    legible = np.flatnonzero((darkest < places[:, 0]) & (places[:, 0] < lightest))
    return [colours[index] for index in legible], places[legible]


def _oklab(colours: list[str]) -> np.ndarray:
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255
    return np.cbrt(channels**2.2 @ _RGB_TO_CONES.T) @ _CONES_TO_OKLAB.T
