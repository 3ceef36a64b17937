"""The compression modes: quality against bytes, speed, and whether budgets hold."""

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
MOVIE_MEANING = {"movie_id": {"companions": ["genres", "year"]}}


def _cells(outcome: Outcome, kinds: tuple[str, ...] = ("all",)) -> list[str]:
    scores = (outcome.scores[kind] for kind in kinds)
    return [f"{outcome.bytes:,}", *(f"{each.auc:.4f} / {each.log_loss:.4f}" for each in scores)]


def quality() -> None:
    """Sixteen floats and no counts. MovieTweetings at 240KB over three seeds; Criteo at a tenth of its table."""
    criteo, _, movies = real_logs()
    on_movies, on_criteo = Comparison(movies.path, movies.spec, seeds=3), Comparison(criteo.path, criteo.spec)
    budgets = {on_movies: 240_000, on_criteo: on_criteo.full_size.bytes // 10}
    specs = {"full": lambda data: data.spec}
    specs["full, float16"] = lambda data: Spec.from_dict(data.spec.to_dict() | {"dtype": "float16"})
    specs |= {mode: lambda data, mode=mode: variants.compressed(data.spec, mode, budgets[data]) for mode in MODES}
    rows = [
        [mode, *(cell for data in budgets for cell in _cells(data.run(mode, spec(data))))]
        for mode, spec in specs.items()
    ]
    print_table(["Mode", "MovieTweetings, bytes", "AUC / log-loss", "Criteo, bytes", "AUC / log-loss"], rows)


def meaning() -> None:
    """Three seeds. The companions are hidden from the model, and then given to it too."""
    stream, movies, rows = ClickStream(items=20_000, item_lifetime=50_000), real_logs()[2], []
    with tempfile.TemporaryDirectory() as scratch:
        pl.concat(stream.chunks(100_000)).write_parquet(simulated := Path(scratch, "clicks.parquet"))
        logs = {
            "Simulated": (simulated, stream.spec(), {"item_id": {"companions": ["category"]}}),
            "MovieTweetings": (movies.path, movies.spec, MOVIE_MEANING),
        }
        for title, (path, plain, keys) in logs.items():
            ((slot, own),), spec = keys.items(), variants.with_slot_keys(plain, keys)
            for given, hidden in {"hidden": own["companions"], "given": []}.items():
                data = Comparison(path, spec, by=slot, seeds=3, slots=spec.slots_but(hidden))
                for mode in ("semantic", "tiered", "semantic:codes=random"):
                    outcome = data.run(mode, variants.compressed(spec, mode, 240_000))
                    rows.append([title, given, mode, *_cells(outcome, ("new", "rare"))])
    print_table(["Log", "Companions", "Mode", "Bytes", "New items", "Rare items"], rows)


def widths() -> None:
    """Each table is cut to the size that 4 floats in every slot take."""
    rows = [["4 in every slot"], ["popularity"], ["search"]]
    for log in real_logs()[::-2]:
        data = Comparison(log.path, log.spec)
        even = Spec.from_dict(log.spec.to_dict() | {"dim": 4})
        chooser = Widths(data, data.measure(even).bytes)
        chosen = [
            {slot: {"dim": dim} for slot, dim in dims.items()}
            for dims in (chooser.by_popularity(), chooser.by_search())
        ]
        for row, spec in zip(rows, [even, *(variants.with_slot_keys(log.spec, keys) for keys in chosen)], strict=True):
            row += _cells(data.run("", spec))
    print_table(["Widths", "MovieTweetings, bytes", "AUC / log-loss", "Criteo, bytes", "AUC / log-loss"], rows)


def _spec(mode: str, budget: int) -> Spec:
    plain = Spec.for_columns([f"C{slot}" for slot in range(len(workload.CARDINALITIES))])
    return (
        plain
        if mode == "full"
        else variants.compressed(variants.with_slot_keys(plain, {"C2": {"companions": ["C1"]}}), mode, budget)
    )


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


def _step_ms(mode: str, batches: np.ndarray) -> float:
    gradients, times = workload.gradients(batches), []
    with open_store("memory://", _spec(mode, 8_000_000)) as store:
        for fids in batches[: 20 if mode == "dhe" else None]:
            codes, started = 1 + fids % 100 << 20 if mode == "semantic" else None, time.perf_counter()
            store.lookup(fids, codes=codes)
            store.update(fids, gradients, codes=codes)
            times.append(1000 * (time.perf_counter() - started))
    return float(np.mean(times[len(times) // 3 :]))


def speed() -> None:
    """In memory, with a budget of 8MB; the median of five turns. Under `semantic` every FID has a code of one level."""
    batches = workload.batches(0)
    steps = np.median([[_step_ms(mode, batches) for mode in _ROWS_PER_FID] for _ in range(5)], axis=0)
    rows = [
        [mode, f"{step:.2f}", per_fid or "", f"{step / per_fid / steps[0]:.2f}" if per_fid else ""]
        for (mode, per_fid), step in zip(_ROWS_PER_FID.items(), steps, strict=True)
    ]
    print_table(["Mode", "Step, ms", "Rows per FID", "Time per row, over full's"], rows)


def budgets(budget: int = 2_000_000) -> None:
    """Five million IDs that never repeat. Redis's figure is its `used_memory`, with the log folded."""
    rows, gradients = [], np.full((50_000, workload.DIM), 0.01, np.float32)
    for mode in (*MODES, "semantic"):
        most, in_redis = 0, []
        with fresh_redis() as url, redis.Redis.from_url(url) as client:
            for steps in (range(20), range(20, 100)):
                with open_store(url, _spec(mode, budget)) as store:
                    for step in steps:
                        fids = (3 << 48) + step * len(gradients) + np.arange(len(gradients))
                        store.update(fids, gradients, codes=fids % 2**32)
                        most = max(most, store.stats().bytes)
                    store.compact()
                time.sleep(0.5)  # for Redis to free the connection's buffers
                in_redis.append(f"{client.info()['used_memory']:,}")
        rows.append([mode, f"{most:,}", *in_redis])
    print_table(["Mode", f"Most bytes, of {budget:,}", "Redis after 1 million", "after 5 million"], rows)
