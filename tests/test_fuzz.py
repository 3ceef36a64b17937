"""Whatever the project parses itself gives a result or one of its own errors, never another and never a crash."""

import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fidstore.common.units import format_duration, parse_duration, parse_size
from fidstore.ctr import Predictor, PublishingTrainer
from fidstore.featurizer import Featurizer, FidstoreError, Spec
from fidstore.featurizer.spec.slot import Slot
from fidstore.service import bodies, schemas
from fidstore.service.admission import WORK_BUDGET_BYTES, Budget, Ticket
from fidstore.service.calls import Calls
from fidstore.service.metrics import Meters
from fidstore.service.update_lane import commit_updates
from fidstore.store import export_store, import_store, open_store
from fidstore.store.compute.plan import Plan
from fidstore.store.http.arrow import ARROW, write_arrow
from fidstore.store.modes import MODES
from fidstore.store.modes.base import CodedFids
from fidstore.store.optimizers import OPTIMIZERS
from fidstore.store.rows.stored import StoredRows
from fidstore.store.schema.document import Document
from fidstore.store.schema.schema import Schema
from fidstore.store.shard.metadata import Metadata, combine

from .store.rows import ids, push

WORDS = [*MODES, *OPTIMIZERS, "a", "b", "number", "int", "none", "float16", "quantile", "1s", "9KB", "never", "|", ""]
PLAIN = st.one_of(
    st.sampled_from([*WORDS, None, True, 0, 1, 2, -1, 4096, 2**63, 0.5, math.inf, math.nan]), st.text(max_size=3)
)
KEYS = st.sampled_from(["kind", "parts", "join", "hot", "cold", "hidden", "lr", "edges", "user", "tags", "price"])
VALUES = st.recursive(
    PLAIN, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=5
)


def tables(keys):
    return st.dictionaries(st.sampled_from(sorted(keys)), VALUES, max_size=2)


def damaged(data):
    """Give the bytes cut short, or with a few changed."""

    def change(edits):
        changed = bytearray(data)
        for at, byte in edits:
            changed[at] = byte
        return bytes(changed)

    places = st.integers(0, len(data) - 1)
    edits = st.lists(st.tuples(places, st.sampled_from([0, 1, 4, 48, 127, 128, 255])), min_size=1, max_size=3)
    return places.map(lambda end: data[:end]) | edits.map(change)


def fuzz(strategy, examples, check):
    settings(max_examples=examples)(given(strategy)(lambda value: check(value)))()


@settings(max_examples=600)
@given(tables(Spec.model_fields.keys() - {"slots"}), tables(Slot.model_fields))
def test_spec_is_refused_or_works(top, slot):
    with suppress(FidstoreError):
        spec = Spec.from_dict(top | {"slots": {"a": {"id": 1}, "b": {"id": 2} | slot}})
        assert Spec.from_dict(spec.to_dict()) == spec
        with open_store("memory://", spec) as store:
            assert np.isfinite(store.lookup(Featurizer(store.spec)([{}]))).all()


@settings(max_examples=500)
@given(
    st.text("0123456789.,e- smhdKMGiB٣", max_size=8)
    | st.from_regex(r"[0-9]{1,400}(\.[0-9]{1,400})?[sdB]", fullmatch=True)
)
def test_duration_or_size_is_refused_or_read_back(text):
    with suppress(ValueError):
        assert parse_size(str(parse_size(text))) == parse_size(text) >= 0
    try:
        seconds = parse_duration(text)
    except ValueError:
        return
    assert parse_duration(format_duration(seconds)) == seconds > 0


@pytest.fixture
def filled(memory_store):
    slots = {"user": {"id": 1, "min_count": 2, "counts": True}, "tags": {"id": 2, "mode": "tiered", "budget": 600}}
    store = memory_store(slots, label="y")
    push(store, np.concatenate([ids(1, 1, 2, 3, 3), ids(*range(9), slot=2)]), labels=np.ones(14))
    return store


def test_damaged_rows_metadata_and_document_are_refused_or_safe_to_compute_with(filled):
    schema, table = filled.schema, filled._cache._table
    fids = np.concatenate([ids(1, 2, 3), ids(*range(60), slot=2)])
    plan = Plan(schema, CodedFids(fids), 1)

    def compute(data):
        with suppress(FidstoreError):
            records = schema.layout.parse(data)
            assert records.words.tobytes() == data
            if np.array_equal(records.keys, plan.keys):
                stored = StoredRows.of(records, 0)
                assert plan.vectors(stored, stored.locate(schema.layout)[0], 4).shape == (len(fids), 4)
                plan.step(stored, plan.sums(np.ones((len(fids), 4), np.float32), None, None), None, 0)

    def parse_metadata(data):
        with suppress(FidstoreError):
            assert combine([Metadata.parse(data, schema.layout)])[0].totals.shape == (2, 5)

    def parse_document(data):
        with suppress(FidstoreError):
            assert Schema(data).layout.table_at(0).shape[1] == schema.layout.table.shape[1]

    fuzz(damaged(table.records(plan.keys).words.tobytes()), 600, compute)
    fuzz(damaged(filled.shard_metadata()[0].pack()), 200, parse_metadata)
    fuzz(damaged(Document(schema.spec, {1: schema.layout.history_at(0, 5)}).pack()), 300, parse_document)


def test_damaged_export_is_refused_or_gives_the_same_rows(filled):
    filled.put_blob("note", b"kept")
    export_store(filled, "good.parquet")
    fids = np.concatenate([ids(1, 2, 3), ids(*range(9), slot=2)])

    def load(data):
        Path("bad.parquet").write_bytes(data)
        with suppress(FidstoreError), import_store("bad.parquet", "memory://") as copy:
            assert np.array_equal(copy.lookup(fids), filled.lookup(fids))
            assert copy.get_blob("note") == filled.get_blob("note")

    fuzz(damaged(Path("good.parquet").read_bytes()), 600, load)


def test_damaged_model_is_refused_or_predicts(filled):
    with PublishingTrainer(filled, model="lr") as trainer:
        trainer.learn([{"user": "a", "y": 1}])

    def predict(data):
        filled.put_blob("model", data, guarded=True)
        with suppress(FidstoreError):
            assert 0 < Predictor(filled)([{"user": "a"}]).probabilities[0] < 1

    fuzz(damaged(filled.get_blob("model").data), 400, predict)


@pytest.mark.parametrize("call", ["fids", "embeddings", "gradients", "assign", "erase"])
def test_request_is_refused_or_answered(filled, call):
    kind, calls = getattr(schemas, f"{call.title()}Request"), Calls(filled, Meters(filled))
    rows, vectors = [{"user": "a", "tags": ["x"]}], np.ones((1, 4), np.float32)
    by_fid = {"fids": ids(1)} | {"gradients": {"gradients": vectors}, "assign": {"embeddings": vectors}}.get(call, {})
    starts = [{}, {"rows": rows}, {name: column.tolist() for name, column in by_fid.items()}]

    def answer(body, content_type=""):
        with suppress(FidstoreError):
            ticket = Ticket(Budget(WORK_BUDGET_BYTES))
            reply = getattr(calls, call)(bodies.parse(kind, body, content_type, filled.spec, ticket), False, ticket)
            if call == "gradients":
                (reply,) = commit_updates(filled, [lambda: reply])
            assert isinstance(reply, FidstoreError) or reply.status_code == 200

    fields = st.builds(lambda start, more: start | more, st.sampled_from(starts), tables(kind.model_fields))
    fuzz(fields.map(lambda each: json.dumps(each).encode()), 200, answer)
    columns = {"user": ["a"], "tags": [["x"]]} if call == "fids" else by_fid
    fuzz(damaged(bytes(write_arrow(columns))), 200, lambda body: answer(body, ARROW))
