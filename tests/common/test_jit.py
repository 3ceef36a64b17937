import subprocess
import sys
from pathlib import Path

from ..servers import environment

KERNEL = """
from fidstore.common.jit import kernel
from sizes import STEP

@kernel
def after(number):
    return number + STEP

print(after(1))
"""


def run(**variables):
    if not Path("kernels.py").exists():
        Path("kernels.py").write_text(KERNEL)
    env = environment(PYTHONDONTWRITEBYTECODE="1", **variables)
    return subprocess.check_output([sys.executable, "kernels.py"], env=env, text=True).strip()


def test_kernel_is_compiled_again_when_another_file_changes_under_it():
    for step in (1, 2):
        Path("sizes.py").write_text(f"STEP = {step}")
        assert run() == str(1 + step)
    assert list(Path("__pycache__").glob("*.nbc"))


def test_kernel_runs_with_no_place_to_keep_it():
    Path("sizes.py").write_text("STEP = 1")
    Path("__pycache__").touch()  # a file in its way stops root too
    blocked = str(Path("__pycache__").absolute())
    assert run(HOME=blocked, XDG_CACHE_HOME=blocked) == "2"
