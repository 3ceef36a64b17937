"""Every feature through Python and HTTP, at three sizes. A cell is the median and the 99th percentile, in ms."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import httpx2
import numpy as np
import orjson
import polars as pl
from machine import free_port, fresh_redis, print_table, server

from fidstore.ctr import PublishingTrainer, Trainer
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import Store, open_store
from fidstore.store.http.arrow import ARROW, write_arrow

SIZES = (1, 100, 100_000)
SLOTS = [f"C{slot}" for slot in range(8)]
_SECONDS = 0.7
_random, _fresh = np.random.default_rng(0), count(1)

DRAWS = {
    "Zipf": lambda size: _random.zipf(1.1, size) % 10**7,
    "uniform": lambda size: _random.integers(200_000, size=size),
    "all new": lambda size: (next(_fresh) << 24) + np.arange(size),
}


def timed(call: Callable[[Any], object], make: Callable[[], Any]) -> str:
    times, deadline = [], 0.0
    while len(times) < 5 or (time.perf_counter() < deadline and len(times) < 2000):
        given, started = make(), time.perf_counter()
        call(given)
        times.append(1000 * (time.perf_counter() - started))
        deadline = deadline or time.perf_counter() + _SECONDS
    return " / ".join(f"{each:,.{2 if each < 10 else 0}f}" for each in np.percentile(times[1:], [50, 99]))


def print_sizes(title: str, rows: list[list[str]]) -> None:
    print_table([title, *(f"{size:,} rows" if size > 1 else "1 row" for size in SIZES)], rows)


def _steps(store: Store, draw: str = "Zipf") -> list[str]:
    def step(fids: np.ndarray) -> None:
        store.update(fids, store.lookup(fids))

    prefixes = np.arange(1, len(SLOTS) + 1)[:, None] << 48
    return [
        timed(step, lambda size=size: (DRAWS[draw](size * len(SLOTS)).reshape(-1, size) | prefixes).ravel())
        for size in SIZES
    ]


@contextmanager
def _service(store: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    with server([sys.executable, "-m", "fidstore.cli", "serve", "--store", store, "--port", port], url):
        yield url


def stores() -> None:
    """A lookup and an update of eight slots."""
    settings = {
        "the defaults": {},
        **{f"`{kind}`": {"optimizer": kind} for kind in ("sgd", "adagrad", "adam", "ftrl")},
        **{f"dim {dim}": {"dim": dim} for dim in (4, 64)},
        "float16": {"dtype": "float16"},
        "`ttl` and `min_count`": {"ttl": "1h", "min_count": 2},
        **{f"`{kind}`": {"mode": kind} for kind in ("hash", "qr", "binary", "tiered", "dhe")},
    }
    rows = []
    for title, own in settings.items():
        with open_store("memory://", Spec.for_columns(SLOTS, **own)) as store:
            rows.append([f"in memory, {title}", *_steps(store)])
    for kind in ("in memory", "folder", "Redis", "HTTP and Redis"):
        for draw in list(DRAWS)[kind == "in memory" :]:
            with ExitStack() as stack:
                place = tempfile.TemporaryDirectory() if kind == "folder" else fresh_redis()
                url = "memory://" if kind == "in memory" else stack.enter_context(place)
                store = stack.enter_context(open_store(url, Spec.for_columns(SLOTS)))
                if "HTTP" in kind:
                    store.close()
                    store = stack.enter_context(open_store(stack.enter_context(_service(url))))
                rows.append([f"{kind}, {draw}", *_steps(store, draw)])
    print_sizes("Step", rows)


def frame_of(size: int, cells: Callable[[pl.Series], pl.Series] = lambda ids: ids.cast(pl.String)) -> pl.DataFrame:
    return pl.DataFrame({slot: cells(pl.Series(DRAWS["Zipf"](size))) for slot in SLOTS})


def _spec(**keys: Any) -> Spec:
    return Spec.from_dict({"label": "y", "slots": {slot: {"id": at, **keys} for at, slot in enumerate(SLOTS, 1)}})


def featurizers() -> None:
    """Eight columns. A list has five values."""

    def text(ids: pl.Series) -> pl.Series:
        return ids.cast(pl.String)

    def lists(ids: pl.Series) -> pl.Series:
        return pl.select(pl.concat_list(text(ids + shift) for shift in range(5))).to_series()

    crosses = {f"{slot}x": {"id": 100 + at, "cross": [slot, SLOTS[at - 1]]} for at, slot in enumerate(SLOTS)}
    cases = {
        "texts": (_spec(), text),
        "texts, some missing": (_spec(), lambda ids: text(ids).replace("1", None)),
        "integers": (_spec(), lambda ids: ids),
        "booleans as text": (_spec(type="bool"), lambda ids: text(ids % 2 == 0)),
        "`log`": (_spec(type="number"), lambda ids: ids / 3),
        "edges": (_spec(type="number", encoder={"kind": "quantile", "edges": list(range(31))}), lambda ids: ids / 3),
        "lists": (_spec(), lists),
        "split texts": (_spec(split="|"), lambda ids: lists(ids).list.join("|")),
        "eight crosses too": (Spec.from_dict({"slots": _spec().to_dict()["slots"] | crosses}), text),
    }
    rows = []
    for title, (spec, cells) in cases.items():
        frames = [frame_of(size, cells) for size in SIZES]
        for form, tables in {"columns": frames, "dicts": [frame.to_dicts() for frame in frames]}.items():
            rows.append([f"{title}, {form}", *(timed(Featurizer(spec), lambda own=own: own) for own in tables)])
    print_sizes("Featurizing", rows)


def labelled(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(y=pl.Series(_random.random(len(frame)) < 0.2))


def trainers() -> None:
    """`Trainer.learn` on eight slots, in memory."""
    kinds = {f"`{model}`": (_spec(), model) for model in ("lr", "fm", "deepfm", "dcn")}
    kinds["`dcn` with counts"] = (_spec(counts=True), "dcn")
    for encoder in ("raw", "youtube", "field", "mlp", "autodis"):
        kinds[f"`dcn` with `{encoder}`"] = (_spec(type="number", encoder=encoder), "dcn")
    rows = []
    for title, (spec, model) in kinds.items():
        with open_store("memory://", spec) as store:
            trainer = Trainer(store, model=model)
            rows.append([title, *(timed(trainer.learn, lambda size=size: labelled(frame_of(size))) for size in SIZES)])
    print_sizes("Learning", rows)


def calls() -> None:
    """One caller, and a service on Redis."""

    def body(size: int, path: str, arrow: bool) -> bytes:
        frame, gradients = frame_of(size), dict.fromkeys(SLOTS, np.full((size, 16), 0.125, np.float32))
        gradients = gradients if path == "gradients" else {}
        if arrow:
            columns = {each.name: each.to_arrow() for each in frame}
            return bytes(write_arrow(columns | {f"gradients.{slot}": each for slot, each in gradients.items()}))
        fields = {"rows": frame.to_dicts()} | ({"gradients": gradients} if gradients else {})
        return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)

    rows = []
    with fresh_redis() as redis:
        with open_store(redis, _spec(counts=True)) as store, PublishingTrainer(store) as trainer:
            trainer.learn(labelled(frame_of(10_000)))
        with _service(redis) as url, httpx2.Client(base_url=url, timeout=60) as client:
            for path in ("fids", "embeddings", "gradients", "predict"):
                for arrow in (False, True):
                    headers = {"content-type": ARROW, "accept": ARROW} if arrow else {}

                    def post(content: bytes, path: str = path, headers: Any = headers) -> None:
                        client.post(f"/v1/{path}", content=content, headers=headers).raise_for_status()

                    cells = [timed(post, lambda asked=(size, path, arrow): body(*asked)) for size in SIZES]
                    rows.append([f"`/v1/{path}`, {'Arrow' if arrow else 'JSON'}", *cells])
    print_sizes("Call", rows)
