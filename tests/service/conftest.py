import httpx2
import pytest

from fidstore.service.server import serving

SLOTS = {
    "user": {"id": 1},
    "tags": {"id": 2, "dim": 2},
    "seen": {"share": "user", "pooling": "none", "max_length": 2},
    "price": {"id": 3, "type": "number"},
}
ROWS = [
    {"user": "a", "tags": ["x", "y"], "seen": ["b"], "price": 3},
    {"user": "7", "tags": [], "seen": [], "price": None},
]


@pytest.fixture
def connect(stack):
    def connect(store, access=None):
        return stack.enter_context(httpx2.Client(base_url=stack.enter_context(serving(store, access)), timeout=60))

    return connect


@pytest.fixture
def store(memory_store):
    return memory_store(SLOTS, counts=True, half_lives=[10**12], optimizer={"kind": "sgd", "lr": 1.0})


@pytest.fixture
def http(connect, store):
    return connect(store)
