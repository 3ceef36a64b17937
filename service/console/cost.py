"""What does it cost, and what should be picked to make it cost less?"""

import math
import shlex

from ...common.display import shown
from ...common.page import Block, Column, Commands, Figure, Figures, Section, Table, Verdict
from ...featurizer import Spec
from ...store.types import RegionStats
from .facts import SCAN_LIMIT, Facts, Size
from .usage import Latency, Usage

_OLD_COUNT_SECONDS = 5
_SLOT_COLUMNS = (
    Column("Slot"),
    Column("Live rows", "embedding rows that are within their ttl"),
    Column("Waiting", "IDs seen fewer than min_count times, which have no row yet"),
    Column("Expired", "rows that have passed their ttl, so far"),
    Column("Bytes", "keys and records, without the backend's own overhead", "bytes"),
    Column("Share", "of all bytes", "percent"),
    Column("Mode", "full gives each ID its own row; the others keep within a budget"),
    Column("TTL", "how long a row is kept after its ID was last seen", "seconds"),
)
_CALL_COLUMNS = (
    Column("Call"),
    Column("Calls", "since the service started, over all workers"),
    Column("Median", "half of the calls were answered within this time"),
    Column("99th percentile", "all but one in a hundred were"),
)


def cost_section(facts: Facts) -> Section:
    stats = facts.size.stats
    usage = facts.usage
    figures = [
        Figure("Live rows" if facts.size.is_live else "Stored rows", stats.rows, _count_note(facts.size)),
        Figure("Bytes", stats.bytes, "Of keys and records.", "bytes"),
        Figure("Median latency", _within(usage.latency, 0.5), f"Of {usage.latency.calls:,} calls since the start."),
        Figure("99th percentile", _within(usage.latency, 0.99), "One call in a hundred is slower."),
        Figure("Cache hits", usage.cache_hit_rate, "Reads that needed no row from the backend.", "percent"),
        Figure("Known IDs", usage.row_hit_rate, "Lookups that found a stored row.", "percent"),
    ]
    blocks: list[Block] = [Figures(figures), _slot_table(facts)]
    if usage.by_route:
        blocks.append(_call_table(usage))
    return Section("What does it cost?", blocks)


def pick_section(facts: Facts) -> Section:
    """Name the largest slot that can grow without end, and the commands that measure what a limit would lose."""
    spec = facts.spec
    stats = facts.size.stats
    unbounded = [region for region in stats.regions if region.rows and _grows_without_end(spec, region)]
    if not stats.rows:
        verdict = Verdict("Nothing is stored yet.", "To choose a mode and a budget beforehand, compare them on a log.")
    elif unbounded:
        largest = max(unbounded, key=lambda region: region.bytes)
        verdict = Verdict(
            f"To limit memory, start with {_name(largest)}: give it a ttl, or a mode with a budget.",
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


def _slot_table(facts: Facts) -> Table:
    stats = facts.size.stats
    rows = []
    for region in stats.regions:
        ttl = facts.spec.setting(region.slots[0], "ttl")
        share = region.bytes / stats.bytes if stats.bytes else None
        mode = facts.spec.setting(region.slots[0], "mode").kind
        counts = [region.rows, region.waiting, region.expired, region.bytes]
        rows.append([_name(region), *counts, share, mode, "never" if ttl == math.inf else ttl])
    columns = list(_SLOT_COLUMNS)
    if not facts.size.is_live:
        columns[1] = Column("Stored rows", "embedding rows, with those past their ttl that are not yet swept")
    return Table(columns, rows, "By slot")


def _call_table(usage: Usage) -> Table:
    rows = [[route, each.calls, _within(each, 0.5), _within(each, 0.99)] for route, each in usage.by_route.items()]
    return Table(_CALL_COLUMNS, rows, "By call")


def _name(region: RegionStats) -> str:
    return ", ".join(region.slots)


def _count_note(size: Size) -> str:
    if not size.is_live:
        return f"Above {SCAN_LIMIT:,}, rows past their ttl count until they are swept."
    if size.age_seconds > _OLD_COUNT_SECONDS:
        return f"Counted {shown(size.age_seconds, 'seconds')} ago."
    return "Embedding rows within their ttl."


def _within(latency: Latency, share: float) -> str | None:
    bound = latency.quantile(share)
    if bound == math.inf:
        return f"> {shown(max(filter(math.isfinite, latency.within)), 'seconds')}"
    return None if bound is None else f"≤ {shown(bound, 'seconds')}"
