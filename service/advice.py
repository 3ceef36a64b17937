"""What to pick for a namespace, judged from its size alone."""

import math
import shlex

from ..common.display import shown
from ..common.page import Commands, Section, Verdict
from ..featurizer import Spec
from ..store.types import RegionStats, Stats


def pick_section(spec: Spec, stats: Stats) -> Section:
    """Name the largest slot that can grow without end, and the commands that measure what a limit would lose."""
    unbounded = [region for region in stats.regions if region.rows and _grows_without_end(spec, region)]
    if not stats.rows:
        verdict = Verdict("Nothing is stored yet.", "To choose a mode and a budget beforehand, compare them on a log.")
    elif unbounded:
        largest = max(unbounded, key=lambda region: region.bytes)
        verdict = Verdict(
            f"To limit memory, start with {', '.join(largest.slots)}: give it a ttl, or a mode with a budget.",
            f"It is the largest slot that keeps a row for every ID for ever, and takes {shown(largest.bytes, 'bytes')} "
            f"of {shown(stats.bytes, 'bytes')}. If that fits and its IDs are few, change nothing.",
        )
    else:
        verdict = Verdict(
            f"Keep these settings while {shown(stats.bytes, 'bytes')} fits.",
            "No slot grows without end: each has a ttl, a budget, or only a few possible values.",
        )
    compare = ["fidstore", "compare", "clicks.csv", "--spec", "spec.toml"]
    choices = [["--budgets", "2%,10%"], *([["--ttls", "1h,1d,never"]] if spec.time else [])]
    lines = [shlex.join([*compare, *choice, "--report", "report.html"]) for choice in choices]
    return Section("What should I pick?", [Commands("To measure each choice on your log and spec", lines)], verdict)


def _grows_without_end(spec: Spec, region: RegionStats) -> bool:
    slot = region.slots[0]
    has_few_values = spec.slots[slot].type in ("number", "bool")
    is_unlimited = spec.setting(slot, "mode").kind == "full" and spec.setting(slot, "ttl") == math.inf
    return is_unlimited and not has_few_values and not spec.slots[slot].retired
