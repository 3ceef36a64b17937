"""URLs, namespaces and their numbers of shards."""

from pathlib import Path

import pytest

from fidstore.featurizer import InputError
from fidstore.store import StoreError, drop_store, open_store
from fidstore.store.schema import document

from ..conftest import make_spec
from .rows import EXACT, ids, level, push


def test_namespaces_are_apart_whatever_their_names(new_lasting_store):
    names = ["a", "a}:log", "../a", "a*"]
    for by, name in enumerate(names, start=1):
        store = new_lasting_store(name=name, **EXACT)
        push(store, ids(1), by=by)
        store.compact()
    for by, name in enumerate(names, start=1):
        with open_store(new_lasting_store.url, name=name) as store:
            assert level(store, ids(1)) == [by]
    with pytest.raises(StoreError, match="several namespaces"):
        open_store(new_lasting_store.url)
    assert {path.name for path in Path().iterdir()} <= {"data"}


def test_newer_format_is_refused(new_lasting_store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(document, "FORMAT", document.FORMAT + 1)
        store = new_lasting_store()
    with pytest.raises(StoreError, match="Upgrade"):
        new_lasting_store.again(store, store.spec)


def test_folder_that_is_no_store_is_refused_and_left_alone():
    with pytest.raises(StoreError, match="no store yet"):
        open_store("absent")
    Path("file").write_text("text")
    with pytest.raises(StoreError, match="cannot be used"):
        open_store("file", make_spec())
    assert [path.name for path in Path().iterdir()] == ["file"]


@pytest.mark.parametrize(
    "url",
    [
        "redis:/:hunter2@localhost",
        "redis::hunter2@localhost:6379",
        "redis//:hunter2@localhost",
        "REDISS+cluster:/ann:hunter2@localhost",
        " redis://:hunter2@localhost",
        ":hunter2@localhost:6379",
        "ann:hunter2@localhost",
        "http:/ann:hunter2@localhost:8000",
        "redis://:hunter2/x@localhost",
        Path("redis://:hunter2@localhost"),
    ],
)
def test_mistyped_url_is_refused_without_its_password_and_makes_no_folder(url):
    with pytest.raises(InputError, match="URL") as raised:
        open_store(url, make_spec())
    assert "hunter2" not in str(raised.value)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("folder", ["./redis:copy", "redis-data", "runs/ann@home", "2026-01-01T10:00:00"])
def test_folder_may_have_an_odd_name(folder):
    open_store(folder, make_spec()).close()
    assert Path(folder).is_dir()


def test_shards_count_when_a_namespace_is_created(shared_redis):
    for place in ("data", shared_redis.url):
        spec = make_spec(**EXACT)
        with open_store(f"{place}?shards=5", spec, shards=2) as store:
            push(store, ids(*range(100)))
        with open_store(place, spec, shards=2) as store:
            assert (store.shards, set(level(store, ids(*range(100))))) == (5, {1})
        for bad in ("0", "x", "2000"):
            with pytest.raises(InputError, match="shards"):
                open_store(f"{place}?shards={bad}", make_spec())


def test_dropped_namespace_starts_again_empty_and_spares_the_others(new_lasting_store):
    kept, dropped = new_lasting_store(**EXACT), new_lasting_store(**EXACT)
    for store in (kept, dropped):
        push(store, ids(*range(50)), request_id="first")
        store.compact()
        push(store, ids(*range(50)))
        store.put_blob("note", b"x")
    dropped.close()
    drop_store(new_lasting_store.url, dropped.spec.name)
    with pytest.raises(StoreError, match="no namespace"):
        drop_store(new_lasting_store.url, dropped.spec.name)
    again = new_lasting_store.again(dropped, dropped.spec)
    assert (len(again), again.get_blob("note")) == (0, None)
    push(again, ids(*range(50)), request_id="first")
    assert (set(level(again, ids(*range(50)))), set(level(kept, ids(*range(50))))) == ({1}, {2})


def test_folder_that_is_open_is_not_dropped():
    with open_store("data", make_spec(name="busy")), pytest.raises(StoreError, match="open in another"):
        drop_store("data", "busy")
