import doctest
import importlib
import pkgutil

import pytest

from .servers import ROOT

PACKAGES = ["common", "featurizer", "store", "ctr", "service", "simulation", "cli"]
WITH_EXAMPLES = {"common", "featurizer", "store", "ctr"}


def modules_of(package):
    top = importlib.import_module(f"fidstore.{package}")
    names = [found.name for found in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    return [top, *(importlib.import_module(name) for name in names if not name.endswith("__main__"))]


@pytest.mark.parametrize("package", PACKAGES)
def test_every_docstring_example_runs_and_holds(package):
    results = {module.__name__: doctest.testmod(module) for module in modules_of(package)}
    assert [name for name, result in results.items() if result.failed] == []

    lines = (line for file in (ROOT / package).rglob("*.py") for line in file.read_text().splitlines())
    written = sum(line.lstrip().startswith(">>> ") for line in lines)
    assert sum(result.attempted for result in results.values()) == written
    assert written > 0 or package not in WITH_EXAMPLES
