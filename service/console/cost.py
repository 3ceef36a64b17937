"""What does it cost?"""

import math

from ...common.display import shown
from ...common.page import Block, Column, Figure, Figures, Section, Table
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
    Column("Forgets after", "the ttl: how long a row is kept after its ID was last seen", "seconds"),
)
_CALL_COLUMNS = (
    Column("Call"),
    Column("Calls", "since the service started, over all workers"),
    Column("Median", "half of the calls took no longer"),
    Column("99th percentile", "99 in 100 took no longer"),
)


def cost_section(facts: Facts) -> Section:
    stats = facts.size.stats
    usage = facts.usage
    figures = [
        Figure("Live rows" if facts.size.is_live else "Stored rows", stats.rows, _count_note(facts.size)),
        Figure("Bytes", stats.bytes, "Of keys and records.", "bytes"),
        Figure("Median latency", _within(usage.latency, 0.5), f"Of {usage.latency.calls:,} calls since the start."),
        Figure("99th percentile", _within(usage.latency, 0.99), "99 calls in 100 took no longer."),
        Figure("Cache hits", usage.cache_hit_rate, "Reads that needed no row from the backend.", "percent"),
        Figure("Known IDs", usage.row_hit_rate, "Lookups that found a stored row.", "percent"),
    ]
    blocks: list[Block] = [Figures(figures), _slot_table(facts)]
    if usage.by_route:
        blocks.append(_call_table(usage))
    return Section("What does it cost?", blocks)


def _slot_table(facts: Facts) -> Table:
    stats = facts.size.stats
    rows = []
    for region in stats.regions:
        ttl = facts.spec.setting(region.slots[0], "ttl")
        share = region.bytes / stats.bytes if stats.bytes else None
        mode = facts.spec.setting(region.slots[0], "mode").kind
        counts = [region.rows, region.waiting, region.expired, region.bytes]
        rows.append([", ".join(region.slots), *counts, share, mode, "never" if ttl == math.inf else ttl])
    columns = list(_SLOT_COLUMNS)
    if not facts.size.is_live:
        columns[1] = Column("Stored rows", "embedding rows, with those past their ttl that are not yet swept")
    return Table(columns, rows, "By slot")


def _call_table(usage: Usage) -> Table:
    rows = [[route, each.calls, _within(each, 0.5), _within(each, 0.99)] for route, each in usage.by_route.items()]
    return Table(_CALL_COLUMNS, rows, "By call")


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
