import doctest
import importlib
import pkgutil

import pytest

PACKAGES = [f"fidstore.{name}" for name in ("featurizer", "store", "ctr", "service", "simulation")]


@pytest.mark.parametrize("package", PACKAGES)
def test_docstring_examples_hold(package):
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    assert [module.name for module in found if doctest.testmod(importlib.import_module(module.name)).failed] == []
