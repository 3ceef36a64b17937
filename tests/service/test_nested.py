"""Nested JSON is read by dotted path, on every way through the service."""

import pytest

from fidstore.ctr import PublishingTrainer
from fidstore.service import json_body

SLOTS = {
    "user": {"id": 1, "column": "user.id"},
    "city": {"id": 2, "column": "user.home.city"},
    "item": {"id": 3, "column": "item.id"},
    "seen": {"share": "item", "column": "user.seen.id", "pooling": "none"},
}
USER = {"id": 7, "home": {"city": "Oslo"}, "seen": [{"id": "a"}, {"id": "b"}]}
FLAT_USER = {"user.id": 7, "user.home.city": "Oslo", "user.seen.id": ["a", "b"]}


@pytest.fixture
def store(memory_store):
    store = memory_store(SLOTS, label="event.click", weight="event.weight", counts=True, half_lives=[10**12])
    with PublishingTrainer(store, model="lr") as trainer:
        trainer.learn(
            [{"user": USER, "item": {"id": item}, "event": {"click": item == "a", "weight": 1}} for item in "ab" * 99]
        )
    return store


@pytest.mark.parametrize("call", ["fids", "embeddings", "predict"])
@pytest.mark.parametrize("rows", [1, 50], ids=["short", "read in pieces"])
def test_nested_rows_and_context_are_read_as_flat_ones(http, monkeypatch, call, rows):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 500)

    def post(**body):
        return http.post(f"/v1/{call}", json=body).raise_for_status().json()

    items = [{"item": {"id": "a"}}] * rows
    expected = post(rows=[{"item.id": "a"} | FLAT_USER] * rows)
    assert expected != post(rows=[{"item.id": "a"}] * rows)
    assert post(rows=[item | {"user": USER} for item in items]) == expected
    assert post(rows=items, context={"user": USER}) == expected


def test_nested_row_is_explained(http):
    explained = http.post("/v1/explain", json={"row": {"user": USER}}).json()
    assert [(each["slot"], each["text"]) for each in explained] == [
        ("user", "7"),
        ("city", "Oslo"),
        ("seen", "a"),
        ("seen", "b"),
    ]


def test_piece_of_a_body_that_lacks_a_nested_weight_is_the_one_named(http, monkeypatch):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 10)
    rows = [{"item": {"id": "c"}, "event": {"click": 1, "weight": 3}}, {"item": {"id": "c"}, "event": {"click": 0}}]
    reply = http.post("/v1/gradients", json={"rows": rows, "gradients": {"item": [[0] * 4] * 2}})
    assert reply.json()["detail"].startswith('row 1, column "event.weight"')
