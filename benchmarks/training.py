"""`fidstore train` as a whole process: against Vowpal Wabbit's linear model, and through HTTP and Redis."""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
from logs import CRITEO, real_logs
from machine import FIDSTORE, HERE, fresh_redis, peer_python, print_table, run_json, run_seconds, service
from quality import BATCH_SIZE, VW_DRIVER

from fidstore.ctr import Trainer
from fidstore.featurizer import Featurizer, rebatch
from fidstore.featurizer.files import read_batches
from fidstore.store import open_store

COPIES = 8
SPEC = ["--spec", HERE.parent / "examples" / "criteo.toml"]


def linear() -> None:
    """Criteo eight times over; the median of three runs. Vowpal Wabbit gets the data ready in its own format."""
    criteo = real_logs()[0].path
    lines = []
    for batch in read_batches(criteo, Featurizer(CRITEO)):
        fids = (batch.fids & 0xFFFFFFFF).reshape(-1, len(batch)).T.tolist()
        lines += [
            f"{2 * y - 1:.0f} | {' '.join(map('x{:x}'.format, row))}\n"
            for y, row in zip(batch.labels, fids, strict=True)
        ]
    with tempfile.TemporaryDirectory() as folder:
        tsv = Path(folder, "long.tsv")
        tsv.write_bytes(gzip.decompress(criteo.read_bytes()) * COPIES)
        vw = Path(folder, "long.vw")
        vw.write_text("".join(lines) * COPIES)
        train = [*FIDSTORE, "train", tsv, "--model", "lr", "--store", "memory://"]
        commands = {
            "Vowpal Wabbit": [peer_python("vw"), "-c", VW_DRIVER, f"-d {vw} --quiet -b 24 --loss_function logistic"],
            "`lr`": [*train, *SPEC],
            "`lr`, `--batch-size 256`": [*train, *SPEC, "--batch-size", 256],
            "`lr`, an inferred spec with counts": [*train, "--label", 1],
        }
        runs = [[run_seconds(*command) for command in commands.values()] for _ in range(3)]
    _print_rates(dict(zip(commands, COPIES * len(lines) / np.median(runs, axis=0), strict=True)))


def _dense_alone() -> float:
    """Return the examples per second of the dense network alone, with its inputs already looked up."""
    batches = list(rebatch(read_batches(real_logs()[0].path, Featurizer(CRITEO)), BATCH_SIZE))
    with open_store("memory://", CRITEO) as store:
        trainer = Trainer(store)
        network = trainer.network
        ready = []
        for batch in batches:
            trainer.learn(batch)
            inputs = network.inputs(batch, *network.look_up(store, batch))
            ready.append((inputs, network.tasks.supervision(batch.task_labels, np.ones_like(batch.labels))))
    started = time.perf_counter()
    for inputs, supervision in ready:
        trainer.learner.backward(inputs, supervision, network.core(inputs))
        trainer.learner.step()
    return sum(map(len, batches)) / (time.perf_counter() - started)


def _trained(store: str) -> tuple[float, float]:
    """Return the examples per second of `fidstore train`: while it learns, and with its start-up included."""
    started = time.perf_counter()
    result = run_json(*FIDSTORE, "train", real_logs()[0].path, *SPEC, "--store", store, "--json")
    return result["rows"] / result["seconds"], result["rows"] / (time.perf_counter() - started)


def _over_http() -> tuple[float, float]:
    with fresh_redis() as redis, service(*SPEC, "--store", redis) as url:
        return _trained(url)


def default() -> None:
    """The default model on Criteo; the median of three runs."""
    titles = [
        "the dense network alone",
        "in memory",
        "in memory, with start-up",
        "through HTTP and Redis",
        "through HTTP and Redis, with start-up",
    ]
    runs = [[_dense_alone(), *_trained("memory://"), *_over_http()] for _ in range(3)]
    _print_rates(dict(zip(titles, np.median(runs, axis=0), strict=True)))


def _print_rates(rates: dict[str, float]) -> None:
    first = next(iter(rates.values()))
    rows = [[title, f"{rate:,.0f}", f"{rate / first:.2f}"] for title, rate in rates.items()]
    print_table(["Learner", "Rows a second", "Over the first"], rows)
