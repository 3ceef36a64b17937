import pytest

from ...conftest import Places


@pytest.fixture(params=["memory", "folder", "redis", "cluster"])
def new_store(request, stack):
    return Places(request.param, request, stack)
