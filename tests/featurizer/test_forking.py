import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("imported", ["early", "late"])
def test_forked_worker_gives_the_parents_fids_after_the_parent_used_polars(imported):
    program = Path(__file__).with_name("forked_workers.py")
    ran = subprocess.run([sys.executable, program, imported], env=os.environ | {"POLARS_MAX_THREADS": "2"}, timeout=120)
    assert ran.returncode == 0
