from pathlib import Path

import pytest

from .runs import COUNTING, TIMED


@pytest.fixture
def counting():
    """Options with which `shows` can count the examples learned."""
    Path("counting.toml").write_text(COUNTING)
    return ["--spec", "counting.toml", "--model", "lr"]


@pytest.fixture
def timed():
    """The same under event time, with a slot of users, so that `shows_by_user` can count too."""
    Path("timed.toml").write_text(TIMED)
    return ["--spec", "timed.toml", "--model", "lr"]
