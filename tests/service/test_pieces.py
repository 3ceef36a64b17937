"""Large bodies, lookups and replies are handled in pieces. With tiny pieces, the results must not change."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fidstore.featurizer import InputError, fid
from fidstore.service import calls, featurizing, json_body, replies
from fidstore.service.admission import WORK_BUDGET_BYTES, Budget, Ticket
from fidstore.store.http.arrow import ARROW, write_arrow

ROWS = [
    {"user": f'u"{n},]', "tags": [f"t{tag}" for tag in range(n % 4)], "seen": ["a", "b", "c"][: n % 3], "price": n}
    for n in range(40)
]
TEXTS = st.text('a"\\,:[]{} é', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=12,
)
OBJECTS = st.dictionaries(st.just("gradients") | TEXTS, VALUES, min_size=1, max_size=4)


def use_tiny_pieces(monkeypatch):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 4)
    monkeypatch.setattr(featurizing, "_ARROW_SLICE_BYTES", 300)
    monkeypatch.setattr(calls, "PAGE_BYTES", 1000)
    for name, value in {"_WHOLE_NUMBERS": 3, "_PIECE_NUMBERS": 3, "_PIECE_FIDS": 5, "_PIECE_BYTES": 700}.items():
        monkeypatch.setattr(replies, name, value)


def read_whole(value):
    if isinstance(value, json_body.LongArray):
        items = [item for piece in value.pieces() for item in piece]
        assert len(items) == len(value)
        return items
    return {key: read_whole(item) for key, item in value.items()} if isinstance(value, dict) else value


@settings(max_examples=150)
@given(OBJECTS, st.sampled_from([None, 1]))
def test_json_in_pieces_is_the_same_json(monkeypatch, fields, indent):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 4)
    assert (
        read_whole(
            json_body.parse_object(json.dumps(fields, indent=indent).encode(), Ticket(Budget(WORK_BUDGET_BYTES)))
        )
        == fields
    )


@settings(max_examples=400)
@given(OBJECTS, st.integers(0, 200), st.sampled_from(["", *'",:[]{} \\']))
def test_json_in_pieces_is_refused_exactly_when_it_is_invalid(monkeypatch, fields, position, replacement):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 4)
    text = json.dumps(fields)
    position %= len(text)
    text = text[:position] + replacement + text[position + 1 :]
    try:
        expected = json.loads(text)
    except ValueError:
        expected = None
    try:
        found = read_whole(json_body.parse_object(text.encode(), Ticket(Budget(WORK_BUDGET_BYTES))))
    except InputError:
        found = None
    assert found == (expected if isinstance(expected, dict) else None)


def test_invalid_array_is_refused_even_if_its_key_comes_again(monkeypatch):
    monkeypatch.setattr(json_body, "PIECE_BYTES", 4)
    with pytest.raises(InputError, match="not valid JSON"):
        json_body.parse_object(b'{"rows": [nonsense], "rows": []}', Ticket(Budget(WORK_BUDGET_BYTES)))


@pytest.mark.parametrize("accept", ["application/json", ARROW])
def test_replies_in_pieces_are_the_same_replies(http, monkeypatch, accept):
    gradients = {"user": np.arange(160).reshape(40, 4).tolist()}
    http.post("/v1/gradients", json={"rows": ROWS, "gradients": gradients, "labels": [1] * 40}).raise_for_status()
    table = pa.Table.from_pylist(ROWS)
    table = table.set_column(0, "user", table["user"].dictionary_encode())
    as_arrow = bytes(write_arrow({name: table[name].chunk(0) for name in table.column_names}))
    requests = [
        ("fids", json.dumps({"rows": ROWS}), ""),
        ("embeddings", json.dumps({"rows": ROWS, "counts": True}), ""),
        ("embeddings", json.dumps({"rows": [{"price": 1}] * 9, "context": {"tags": ["t0", "t1"]}}), ""),
        ("embeddings", json.dumps({"fids": [str(fid(1, row["user"])) for row in ROWS], "counts": True}), ""),
        ("embeddings", as_arrow, ARROW),
    ]

    def answers():
        for path, body, content_type in requests:
            headers = {"accept": accept, "content-type": content_type}
            reply = http.post(f"/v1/{path}", content=body, headers=headers).raise_for_status()
            yield pa.ipc.open_stream(reply.content).read_all().to_pydict() if accept == ARROW else reply.json()

    whole = list(answers())
    use_tiny_pieces(monkeypatch)
    assert list(answers()) == whole


def test_update_in_pieces_learns_the_same(connect, memory_store, monkeypatch):
    rows = [{"user": f"u{n % 7}", "y": n % 2, "w": 1 + n % 3} for n in range(30)]
    body = {"rows": rows, "gradients": {"user": np.arange(120).reshape(30, 4).tolist()}}

    def learned():
        http = connect(memory_store(label="y", weight="w", counts=True))
        http.post("/v1/gradients", json=body).raise_for_status()
        return http.post("/v1/embeddings", json={"rows": rows[:7], "counts": True}).json()

    whole = learned()
    use_tiny_pieces(monkeypatch)
    assert learned() == whole


def test_label_that_whole_pieces_lack_is_refused_as_in_one_piece(connect, memory_store, monkeypatch):
    http = connect(memory_store(label="y", counts=True))
    body = {"rows": [{"user": "a", "y": 1}] * 5 + [{"user": "b"}] * 5, "gradients": {"user": [[1] * 4] * 10}}
    whole = http.post("/v1/gradients", json=body).json()
    assert 'row 5, column "y"' in whole["detail"]
    use_tiny_pieces(monkeypatch)
    assert http.post("/v1/gradients", json=body).json() == whole


@pytest.mark.parametrize(("bad_row", "message"), [({"price": "1..5"}, 'row 40, column "price"'), (7, "row 40 is 7")])
def test_error_in_a_later_piece_names_the_row_of_the_request(http, monkeypatch, bad_row, message):
    use_tiny_pieces(monkeypatch)
    assert message in http.post("/v1/fids", json={"rows": [*ROWS, bad_row]}).json()["detail"]
