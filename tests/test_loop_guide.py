"""The commands of docs/loop.md, run in one shell. Only the port is changed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from fidstore.service import learning

from .servers import ROOT, environment, free_port, running

GUIDE = (ROOT / "docs" / "loop.md").read_text()


def test_guide_prints_what_it_says():
    port = str(free_port())
    steps = re.findall(r"```sh\n(.*?)```\n\n((?:    [^\n]*\n)*)", GUIDE, re.DOTALL)
    script = "".join(f"{commands}echo\n" for commands, _ in steps).replace("8000", port)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = environment(FIDSTORE_PORT=port, PATH=path, no_proxy="localhost")
    with running(["bash", "-e", "-c", script], variables, stdout=subprocess.PIPE) as shell:
        printed = iter(shell.communicate(timeout=300)[0].splitlines())
    assert shell.returncode == 0, Path("service.log").read_text()
    promised = [line.strip() for _, output in steps for line in output.splitlines()]
    assert len(promised) == 7
    assert [line for line in promised if line not in printed] == []  # `in` consumes the iterator, so order counts


def test_alerts_use_only_metrics_that_the_service_has():
    used = set(re.findall(r"fidstore_\w+", (ROOT / "deploy" / "alerts.yml").read_text()))
    meters = (ROOT / "service" / "metrics.py").read_text()
    others = used - learning._METRICS.keys() - {"fidstore_missing_share", "fidstore_unknown_share"}
    assert [name for name in others if f'"{re.sub("_(total|count)$", "", name)}"' not in meters] == []
