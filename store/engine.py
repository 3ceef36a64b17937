"""A store's calls, within one shard."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ..common.arrays import Float32Array, Int64Array
from ..common.errors import InputError, UnknownSlot, VersionConflict
from ..featurizer import Spec
from .compute.explain import explain
from .compute.plan import Plan
from .maintenance.forgetting import Renewals
from .modes.base import Ids
from .rows import vectors as rows
from .rows.counts import Tally
from .rows.layout import DIM, NEVER, TTL
from .rows.stored import StoredRows
from .schema.schema import Schema
from .shard.metadata import Ledger
from .shard.shard import Change, Commit, SchemaChanged, Shard
from .table.deduplicate import deduplicate
from .table.records import Records
from .table.table import KEPT_KEYS
from .types import Explanation, Update

_Call = TypeVar("_Call", bound=Callable[..., Any])


def with_newest_schema(call: _Call) -> _Call:
    """Run a call again if it was planned by a spec that another process has since changed."""

    @wraps(call)
    def run(self: Any, *arguments: Any, **options: Any) -> Any:
        while True:
            schema = self.shard.schema
            try:
                return call(self, *arguments, **options)
            except SchemaChanged:
                pass
            except UnknownSlot:
                self.shard.ledger()
                if self.shard.schema is schema:
                    raise

    return cast(_Call, run)


class Engine:
    """A write takes `moment`, the event time in milliseconds or 0. With `dry_run` it only raises what it would."""

    def __init__(self, shard: Shard) -> None:
        self.shard, self.renewals = shard, Renewals(shard)
        self._last: tuple[Schema, list[bytes], Plan] | None = None

    def _plan(self, schema: Schema, ids: Ids) -> Plan:
        """An update is mostly of the FIDs that were just looked up, so the last plan is kept."""
        asked = [each.tobytes() for each in ids if each is not None] if len(ids.fids) <= KEPT_KEYS else None
        if (last := self._last) and last[0] is schema and last[1] == asked:
            plan = last[2]
        else:
            plan = Plan(schema.layout, schema.router.route(ids), len(ids.fids))
            self._last = (schema, asked, plan) if asked else None
        if not len(plan.coded_keys):
            return plan
        with self.shard.locked():
            view = self.shard.view(schema, plan.coded_keys)
            return plan.completed(view, view.locate(schema.layout)[0])

    @with_newest_schema
    def lookup(
        self, ids: Ids, dim: int, counts: bool, asked_at: int | None, renewals: list
    ) -> tuple[Float32Array, Float32Array | None]:
        schema = self.shard.schema
        plan = self._plan(schema, ids)
        with self.shard.locked() as cache:
            view = self.shard.view(schema, plan.keys, cache.may_be_stale(asked_at))
            offsets, due = view.locate(schema.layout)
            vectors = plan.vectors(view, offsets, dim)
            tallies = plan.counts(view, offsets, cache.ledger) if counts else None
            cache.activity["read"] += len(offsets)
            cache.activity["unknown"] += int(np.count_nonzero(offsets < 0))
            urgent = len(due) > 0 and self.renewals.urgent(due, view.now)
        if urgent:
            renewals.append(lambda: self.renewals.add(due, view.now, True))
        elif len(due):
            self.renewals.add(due, view.now, False)
        return vectors, tallies

    @with_newest_schema
    def update(self, update: Update, tally: Tally | None, moment: int, dry_run: bool = False) -> Commit:
        schema = self.shard.schema
        plan = self._plan(schema, Ids(update.fids, update.codes))
        sums = plan.summed(update.gradients)

        def change(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger] | None:
            if update.fence is not None:
                if update.fence < ledger.fence:
                    raise VersionConflict("Another writer has taken this namespace over, so this update was refused.")
                ledger = ledger._replace(fence=update.fence)
                if not (len(update.fids) or update.mark or tally):
                    return Records.absent(plan.keys), ledger
            if update.mark is not None and ledger.has_passed(update.mark):
                return None
            return plan.step(view, sums, tally, ledger._replace(mark=update.mark or ledger.mark))

        return self._write(schema, plan.keys, change, update.request_id, moment, dry_run)

    @with_newest_schema
    def assign(
        self, fids: Int64Array, vectors: Float32Array, request_id: str, moment: int, dry_run: bool = False
    ) -> Commit:
        schema = self.shard.schema
        for group in schema.router.route(Ids(fids)):
            if group.mode.budgeted:
                raise schema.router.refusal(group, "assign")
        dims = schema.layout.column(fids, DIM)
        if len(fids) and vectors.shape[1] != schema.spec.width and (dims != vectors.shape[1]).any():
            raise InputError(f"The vectors should have {dims.max()} numbers each; they have {vectors.shape[1]}.")
        keys, from_end = np.unique(fids[::-1], return_index=True)

        def change(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger]:
            if view.now == 0 and (schema.layout.column(keys, TTL) < NEVER).any():
                raise InputError(
                    "No update has set the event clock, so the first would expire these rows. Give a time."
                )
            return rows.overwrite(schema.layout, view, vectors[len(fids) - 1 - from_end]), ledger

        return self._write(schema, keys, change, request_id, moment, dry_run)

    def _write(
        self, schema: Schema, keys: Int64Array, change: Change, request_id: str, moment: int, dry_run: bool
    ) -> Commit:
        def change_on_time(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger] | None:
            if moment > ledger.clock:
                view, ledger = view._replace(now=moment), ledger._replace(clock=moment)
            return change(view, ledger)

        return self.shard.commit(
            keys, change_on_time, schema=schema, request_id=request_id, grows=True, dry_run=dry_run
        )

    @with_newest_schema
    def erase(self, fids: Int64Array, dry_run: bool = False) -> int:
        schema, erased = self.shard.schema, 0
        groups = schema.router.route(Ids(fids))
        for group in groups:
            if not group.mode.erasable:
                raise schema.router.refusal(group, "erase")
        plan = Plan(schema.layout, groups, len(fids))

        def change(view: StoredRows, ledger: Ledger) -> tuple[Records, Ledger] | None:
            nonlocal erased
            records, erased = plan.erase(view)
            return (records, ledger) if len(records.keys) else None

        # Until the log is folded, the backend's older copy of an erased row is still there.
        self.shard.wants_fold |= self.shard.commit(plan.keys, change, schema=schema, dry_run=dry_run).written
        return erased

    @with_newest_schema
    def explain(self, fid: int) -> Explanation:
        schema, ids = self.shard.schema, Ids(np.array([fid]))
        (group,) = schema.router.route(ids)
        vectors, counts = self.lookup(ids, schema.layout.width, schema.layout.counted, None, [])
        with self.shard.locked() as cache:
            view = self.shard.view(schema, deduplicate(group.schemes[0].keys(ids)).keys)
            return explain(schema, group, view, cache.table.records(view.keys), vectors, counts)

    @with_newest_schema
    def apply(self, spec: Spec) -> None:
        schema = self.shard.schema
        self.renewals.flush()
        self.shard.ledger()
        self.shard.replace_schema(schema, lambda now: schema.changed_to(spec, now))
