"""The time of every feature, through Python and HTTP, at three batch sizes.

Each cell of a table is the median and the 99th percentile, in milliseconds.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import httpx2
import numpy as np
import orjson
import polars as pl
from machine import fresh_redis, print_table, service

from fidstore.ctr import PublishingTrainer, Trainer
from fidstore.featurizer import Featurizer, Spec
from fidstore.store import Store, open_store
from fidstore.store.http.arrow import ARROW, write_arrow

SIZES = (1, 100, 100_000)  # examples in a batch
SLOTS = [f"C{slot}" for slot in range(8)]
_SECONDS_PER_CELL = 0.7
_FEWEST_CALLS = 4
_MOST_CALLS = 2000

_random = np.random.default_rng(0)
_batch_numbers = count(1)

# Ways to draw a number of IDs.
DISTRIBUTIONS = {
    "Zipf": lambda size: _random.zipf(1.1, size) % 10**7,
    "uniform": lambda size: _random.integers(200_000, size=size),
    "all new": lambda size: (next(_batch_numbers) << 24) + np.arange(size),
}


def timed(call: Callable[[Any], object], make_input: Callable[[], Any]) -> str:
    """Time `call(make_input())` repeatedly, after one call to warm up. Making the input is not timed."""
    call(make_input())
    milliseconds: list[float] = []
    deadline = time.perf_counter() + _SECONDS_PER_CELL
    while len(milliseconds) < _FEWEST_CALLS or (time.perf_counter() < deadline and len(milliseconds) < _MOST_CALLS):
        argument = make_input()
        started = time.perf_counter()
        call(argument)
        milliseconds.append(1000 * (time.perf_counter() - started))
    return " / ".join(f"{ms:.2f}" if ms < 10 else f"{ms:,.0f}" for ms in np.percentile(milliseconds, [50, 99]))


def timed_by_size(call: Callable[[Any], object], make_input: Callable[[int], Any]) -> list[str]:
    return [timed(call, partial(make_input, size)) for size in SIZES]


def print_by_size(title: str, table: list[list[str]]) -> None:
    print_table([title, *(f"{size:,} rows" if size > 1 else "1 row" for size in SIZES)], table)


def _as_text(ids: pl.Series) -> pl.Series:
    return ids.cast(pl.String)


def _as_lists(ids: pl.Series) -> pl.Series:
    return pl.select(pl.concat_list(_as_text(ids + shift) for shift in range(5))).to_series()


def random_examples(size: int, to_values: Callable[[pl.Series], pl.Series] = _as_text) -> pl.DataFrame:
    """Return examples with a column for each slot. `to_values` turns Zipf-distributed integers into its values."""
    return pl.DataFrame({slot: to_values(pl.Series(DISTRIBUTIONS["Zipf"](size))) for slot in SLOTS})


def with_labels(examples: pl.DataFrame) -> pl.DataFrame:
    return examples.with_columns(y=pl.Series(_random.random(len(examples)) < 0.2))


def _spec(**slot_keys: Any) -> Spec:
    slots = {slot: {"id": slot_id, **slot_keys} for slot_id, slot in enumerate(SLOTS, start=1)}
    return Spec.from_dict({"label": "y", "slots": slots})


def _time_steps(store: Store, distribution: str = "Zipf") -> list[str]:
    slot_bits = np.arange(1, len(SLOTS) + 1)[:, None] << 48

    def random_fids(size: int) -> np.ndarray:
        ids = DISTRIBUTIONS[distribution](size * len(SLOTS)).reshape(len(SLOTS), size)
        return (slot_bits | ids).ravel()

    def step(fids: np.ndarray) -> None:
        store.update(fids, store.lookup(fids))

    return timed_by_size(step, random_fids)


@contextmanager
def _empty_store(kind: str) -> Iterator[Store]:
    spec = Spec.for_columns(SLOTS)
    if kind == "in memory":
        with open_store("memory://", spec) as store:
            yield store
    elif kind == "folder":
        with tempfile.TemporaryDirectory() as folder, open_store(folder, spec) as store:
            yield store
    elif kind == "Redis":
        with fresh_redis() as redis, open_store(redis, spec) as store:
            yield store
    else:
        with fresh_redis() as redis:
            open_store(redis, spec).close()
            with service("--store", redis) as url, open_store(url) as store:
                yield store


def stores() -> None:
    """A step is a lookup and an update of eight slots."""
    cases = {
        "the defaults": {},
        **{f"`{kind}`": {"optimizer": kind} for kind in ("sgd", "adagrad", "adam", "ftrl")},
        **{f"dim {dim}": {"dim": dim} for dim in (4, 64)},
        "float16": {"dtype": "float16"},
        "`ttl` and `min_count`": {"ttl": "1h", "min_count": 2},
        **{f"`{kind}`": {"mode": kind} for kind in ("hash", "qr", "binary", "tiered", "dhe")},
    }
    table = []
    for title, settings in cases.items():
        with open_store("memory://", Spec.for_columns(SLOTS, **settings)) as store:
            table.append([f"in memory, {title}", *_time_steps(store)])
    for kind in ("in memory", "folder", "Redis", "HTTP and Redis"):
        for distribution in DISTRIBUTIONS:
            if (kind, distribution) == ("in memory", "Zipf"):  # that is "the defaults" above
                continue
            with _empty_store(kind) as store:
                table.append([f"{kind}, {distribution}", *_time_steps(store, distribution)])
    print_by_size("Step", table)


def featurizers() -> None:
    """There are eight columns. A list has five values."""
    crosses = {f"{slot}x": {"id": 100 + i, "cross": [slot, SLOTS[i - 1]]} for i, slot in enumerate(SLOTS)}
    cases = {
        "texts": (_spec(), _as_text),
        "texts, some missing": (_spec(), lambda ids: _as_text(ids).replace("1", None)),
        "integers": (_spec(), lambda ids: ids),
        "booleans as text": (_spec(type="bool"), lambda ids: _as_text(ids % 2 == 0)),
        "`log`": (_spec(type="number"), lambda ids: ids / 3),
        "edges": (_spec(type="number", encoder={"kind": "quantile", "edges": list(range(31))}), lambda ids: ids / 3),
        "lists": (_spec(), _as_lists),
        "split texts": (_spec(split="|"), lambda ids: _as_lists(ids).list.join("|")),
        "eight crosses too": (Spec.from_dict({"slots": _spec().to_dict()["slots"] | crosses}), _as_text),
    }
    table = []
    for title, (spec, to_values) in cases.items():
        as_columns = {size: random_examples(size, to_values) for size in SIZES}
        as_dicts = {size: examples.to_dicts() for size, examples in as_columns.items()}
        table.append([f"{title}, columns", *timed_by_size(Featurizer(spec), as_columns.get)])
        table.append([f"{title}, dicts", *timed_by_size(Featurizer(spec), as_dicts.get)])
    print_by_size("Featurizing", table)


def trainers() -> None:
    """`Trainer.learn` on eight slots, in memory."""
    cases = {f"`{model}`": (_spec(), model) for model in ("lr", "fm", "deepfm", "dcn")}
    cases["`dcn` with counts"] = (_spec(counts=True), "dcn")
    for encoder in ("raw", "youtube", "field", "mlp", "autodis"):
        cases[f"`dcn` with `{encoder}`"] = (_spec(type="number", encoder=encoder), "dcn")
    table = []
    for title, (spec, model) in cases.items():
        with open_store("memory://", spec) as store:
            trainer = Trainer(store, model=model)
            table.append([title, *timed_by_size(trainer.learn, lambda size: with_labels(random_examples(size)))])
    print_by_size("Learning", table)


def _request_body(call: str, encoding: str, size: int) -> bytes:
    examples = random_examples(size)
    gradients = dict.fromkeys(SLOTS, np.full((size, 16), 0.125, np.float32)) if call == "gradients" else {}
    if encoding == "Arrow":
        columns = {column.name: column.to_arrow() for column in examples}
        return bytes(write_arrow(columns | {f"gradients.{slot}": values for slot, values in gradients.items()}))
    fields: dict[str, Any] = {"rows": examples.to_dicts()}
    if gradients:
        fields["gradients"] = gradients
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def _post(client: httpx2.Client, call: str, encoding: str, body: bytes) -> None:
    headers = {"content-type": ARROW, "accept": ARROW} if encoding == "Arrow" else {}
    client.post(f"/v1/{call}", content=body, headers=headers).raise_for_status()


def calls() -> None:
    """One HTTP caller, and a service on Redis."""
    table = []
    with fresh_redis() as redis:
        with open_store(redis, _spec(counts=True)) as store, PublishingTrainer(store) as trainer:
            trainer.learn(with_labels(random_examples(10_000)))
        with service("--store", redis) as url, httpx2.Client(base_url=url, timeout=60) as client:
            for call in ("fids", "embeddings", "predict", "gradients"):
                for encoding in ("JSON", "Arrow"):
                    times = timed_by_size(
                        partial(_post, client, call, encoding), partial(_request_body, call, encoding)
                    )
                    table.append([f"`/v1/{call}`, {encoding}", *times])
    print_by_size("Call", table)
