"""Plans for calls, made by the newest schema that the cache has."""

from ...common.errors import UnknownSlot
from ..compute.plan import Plan
from ..modes.base import CodedFids
from ..schema.schema import Schema
from ..table.table import MAX_REMEMBERED_KEYS
from .cache import Cache, SchemaChanged


class Planner:
    """It keeps the last plan, since an update is mostly of the FIDs that were just looked up."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._last: tuple[list[bytes], Plan] | None = None

    def plan(self, schema: Schema, ids: CodedFids, fresh_since: int) -> Plan:
        """Return the whole plan. Under mode `semantic` that takes a read of the codes that the store remembers."""
        plan = self.first_plan(schema, ids)
        if not len(plan.coded_keys):
            return plan
        with self._cache.read(schema, plan.coded_keys, plan.partition.shards, fresh_since) as cached:
            return plan.completed(cached.stored)

    def first_plan(self, schema: Schema, ids: CodedFids) -> Plan:
        """Return the plan before any codes are read. Raise `SchemaChanged` if a FID is of a newly added slot."""
        is_small = len(ids.fids) <= MAX_REMEMBERED_KEYS
        asked = [array.tobytes() for array in ids if array is not None and is_small]
        last = self._last
        if last is not None and last[0] == asked and last[1].schema is schema:
            return last[1]
        try:
            plan = Plan(schema, ids, len(self._cache.logs))
        except UnknownSlot:
            if self._cache.refresh_schema() is schema:
                raise
            raise SchemaChanged from None
        self._last = (asked, plan) if is_small else None
        return plan
