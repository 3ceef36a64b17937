"""Reading wholly from one side of a rollback."""

from collections.abc import Callable
from typing import TypeVar

from ...store import Store

T = TypeVar("T")


def in_one_generation(store: Store, read: Callable[[], T]) -> T:
    """Run several reads, and run them again if `import --replace` came between them. They must change nothing."""
    while True:
        generation = store.generation
        result = read()
        if store.generation == generation:
            return result
