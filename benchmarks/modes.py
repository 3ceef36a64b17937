"""The compression modes: their quality for their size, their speed, and whether their budgets hold."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import redis
import workload
from logs import real_logs
from machine import fresh_redis, print_table

from fidstore.featurizer import Spec
from fidstore.simulation import ClickStream, variants
from fidstore.simulation.comparison import Comparison, Outcome
from fidstore.simulation.widths import Widths
from fidstore.store import open_store

MODES = ("hash", "qr", "binary", "dhe", "tiered")
SMALL_BUDGET = 240_000
_BOTH_LOGS_HEADER = ["MovieTweetings, bytes", "AUC / log-loss", "Criteo, bytes", "AUC / log-loss"]

# The modes whose speed is measured, and how many embedding rows each reads for a FID.
_ROWS_PER_FID = {
    "full": 1,
    "hash": 1,
    "qr": 2,
    "qr:join=product": 2,
    "qr:split=crt": 2,
    "binary": 3,
    "binary:cut=skip": 3,
    "tiered": 1,
    "semantic": 2,
    "dhe": None,
}


def _size_and_scores(outcome: Outcome, kinds: tuple[str, ...] = ("all",)) -> list[str]:
    scores = [outcome.scores[kind] for kind in kinds]
    return [f"{outcome.bytes:,}", *(f"{score.auc:.4f} / {score.log_loss:.4f}" for score in scores)]


def _print_for_both_logs(title: str, on_movies: dict[str, Outcome], on_criteo: dict[str, Outcome]) -> None:
    table = [[name, *_size_and_scores(on_movies[name]), *_size_and_scores(on_criteo[name])] for name in on_movies]
    print_table([title, *_BOTH_LOGS_HEADER], table)


def _outcomes_by_mode(log: Comparison, budget: int) -> dict[str, Outcome]:
    specs = {"full": log.spec, "full, float16": Spec.from_dict(log.spec.to_dict() | {"dtype": "float16"})}
    specs |= {mode: variants.compressed(log.spec, mode, budget) for mode in MODES}
    return {title: log.run(title, spec) for title, spec in specs.items()}


def quality() -> None:
    """A dim of 16 and no counts. MovieTweetings has 240KB and three seeds; Criteo has a tenth of its full table."""
    criteo, _, movies = real_logs()
    on_movies = _outcomes_by_mode(Comparison(movies.path, movies.spec, seeds=3), SMALL_BUDGET)
    criteo_log = Comparison(criteo.path, criteo.spec)
    on_criteo = _outcomes_by_mode(criteo_log, criteo_log.full_size.bytes // 10)
    _print_for_both_logs("Mode", on_movies, on_criteo)


def _semantic_table(title: str, path: Path, plain_spec: Spec, slot: str, companions: list[str]) -> list[list[str]]:
    spec = variants.with_slot_keys(plain_spec, {slot: {"companions": companions}})
    table = []
    for case, hidden_slots in {"hidden": companions, "given": []}.items():
        log = Comparison(path, spec, by=slot, seeds=3, slots=spec.slots_but(hidden_slots))
        for mode in ("semantic", "tiered", "semantic:codes=random"):
            outcome = log.run(mode, variants.compressed(spec, mode, SMALL_BUDGET))
            table.append([title, case, mode, *_size_and_scores(outcome, ("new", "rare"))])
    return table


def meaning() -> None:
    """Mode `semantic` over three seeds. The companions are first hidden from the model, and then given to it too."""
    _, _, movies = real_logs()
    stream = ClickStream(items=20_000, item_lifetime=50_000)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "clicks.parquet")
        pl.concat(stream.chunks(100_000)).write_parquet(path)
        table = _semantic_table("Simulated", path, stream.spec(), "item_id", ["category"])
    table += _semantic_table("MovieTweetings", movies.path, movies.spec, "movie_id", ["genres", "year"])
    print_table(["Log", "Companions", "Mode", "Bytes", "New items", "Rare items"], table)


def _outcomes_by_width_method(path: Path, spec: Spec) -> dict[str, Outcome]:
    log = Comparison(path, spec)
    even = Spec.from_dict(spec.to_dict() | {"dim": 4})
    chooser = Widths(log, log.measure(even).bytes)
    specs = {"4 in every slot": even}
    for method, dims in {"popularity": chooser.by_popularity(), "search": chooser.by_search()}.items():
        specs[method] = variants.with_slot_keys(spec, {slot: {"dim": dim} for slot, dim in dims.items()})
    return {title: log.run(title, variant) for title, variant in specs.items()}


def widths() -> None:
    """The budget of each table is the size that a dim of 4 in every slot takes."""
    criteo, _, movies = real_logs()
    on_movies = _outcomes_by_width_method(movies.path, movies.spec)
    on_criteo = _outcomes_by_width_method(criteo.path, criteo.spec)
    _print_for_both_logs("Widths", on_movies, on_criteo)


def _workload_spec(mode: str, budget: int) -> Spec:
    spec = Spec.for_columns([f"C{slot}" for slot in range(len(workload.CARDINALITIES))])
    if mode == "full":
        return spec
    return variants.compressed(variants.with_slot_keys(spec, {"C2": {"companions": ["C1"]}}), mode, budget)


def _step_ms(mode: str, batches: np.ndarray) -> float:
    """Return the mean time of a step. The first third of the batches only warm up."""
    if mode == "dhe":
        batches = batches[:20]
    gradients = workload.gradients(batches)
    milliseconds = []
    with open_store("memory://", _workload_spec(mode, 8_000_000)) as store:
        for fids in batches:
            codes = (1 + fids % 100) << 20 if mode == "semantic" else None
            started = time.perf_counter()
            store.lookup(fids, codes=codes)
            store.update(fids, gradients, codes=codes)
            milliseconds.append(1000 * (time.perf_counter() - started))
    return float(np.mean(milliseconds[len(milliseconds) // 3 :]))


def speed() -> None:
    """In memory, with a budget of 8MB; the median of five runs. In mode `semantic` each FID has a code of one level."""
    batches = workload.batches(0)
    runs = [[_step_ms(mode, batches) for mode in _ROWS_PER_FID] for _ in range(5)]
    step_ms = dict(zip(_ROWS_PER_FID, np.median(runs, axis=0), strict=True))
    table = []
    for mode, rows in _ROWS_PER_FID.items():
        relative_time = f"{step_ms[mode] / rows / step_ms['full']:.2f}" if rows else ""
        table.append([mode, f"{step_ms[mode]:.2f}", rows or "", relative_time])
    print_table(["Mode", "Step, ms", "Rows per FID", "Time per row, over full's"], table)


def budgets(budget: int = 2_000_000, batch: int = 50_000) -> None:
    """Five million IDs that never repeat. The figure for Redis is its `used_memory` after a compaction."""
    gradients = np.full((batch, workload.DIM), 0.01, np.float32)
    table = []
    for mode in (*MODES, "semantic"):
        most_bytes = 0
        redis_bytes = []
        with fresh_redis() as url, redis.Redis.from_url(url) as client:
            for steps in (range(20), range(20, 100)):
                with open_store(url, _workload_spec(mode, budget)) as store:
                    for step in steps:
                        fids = (3 << 48) + step * batch + np.arange(batch)
                        store.update(fids, gradients, codes=fids % 2**32)
                        most_bytes = max(most_bytes, store.stats().bytes)
                    store.compact()
                time.sleep(0.5)  # for Redis to free the connection's buffers
                redis_bytes.append(f"{client.info()['used_memory']:,}")
        table.append([mode, f"{most_bytes:,}", *redis_bytes])
    print_table(["Mode", f"Most bytes, of {budget:,}", "Redis after 1 million", "after 5 million"], table)
