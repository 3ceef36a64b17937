"""`fidstore train` as a whole process: against Vowpal Wabbit's linear model, and through HTTP and Redis."""

import gzip
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from commands import FIDSTORE, seconds
from logs import CRITEO, real_logs
from machine import HERE, free_port, fresh_redis, peer_python, print_table, run_json, server
from quality import BATCH_SIZE, VW_DRIVER

from fidstore.ctr import Trainer
from fidstore.featurizer import Featurizer, rebatch
from fidstore.featurizer.files import read_batches
from fidstore.store import open_store

COPIES = 8
SPEC = ["--spec", HERE.parent / "examples" / "criteo.toml"]


def linear() -> None:
    """Criteo eight times over, and the median of three runs in turn. Vowpal Wabbit has it in its own format."""
    criteo, lines = real_logs()[0].path, []
    for batch in read_batches(criteo, Featurizer(CRITEO)):
        fids = (batch.fids & 2**32 - 1).reshape(-1, len(batch)).T.tolist()
        lines += [
            f"{2 * y - 1:.0f} | {' '.join(map('x{:x}'.format, row))}\n"
            for y, row in zip(batch.labels, fids, strict=True)
        ]
    with tempfile.TemporaryDirectory() as folder:
        (long := Path(folder, "long.tsv")).write_bytes(gzip.decompress(criteo.read_bytes()) * COPIES)
        (ready := Path(folder, "long.vw")).write_text("".join(lines) * COPIES)
        train = [*FIDSTORE, "train", long, "--model", "lr", "--store", "memory://"]
        commands = {
            "Vowpal Wabbit": [peer_python("vw"), "-c", VW_DRIVER, f"-d {ready} --quiet -b 24 --loss_function logistic"],
            "`lr`": [*train, *SPEC],
            "`lr`, `--batch-size 256`": [*train, *SPEC, "--batch-size", 256],
            "`lr`, an inferred spec with counts": [*train, "--label", 1],
        }
        turns = [[seconds(*command) for command in commands.values()] for _ in range(3)]
    _print_rates(dict(zip(commands, COPIES * len(lines) / np.median(turns, axis=0), strict=True)))


def _dense_alone() -> float:
    """Return the rate of all that the trainer does in torch, on inputs that are ready."""
    batches = list(rebatch(read_batches(real_logs()[0].path, Featurizer(CRITEO)), BATCH_SIZE))
    with open_store("memory://", CRITEO) as store:
        trainer = Trainer(store)
        network, ready = trainer.network, []
        for batch in batches:
            trainer.learn(batch)
            inputs = network.inputs(batch, *network.look_up(store, batch))
            ready.append((inputs._replace(vectors=inputs.vectors.copy()), batch.labels, np.ones_like(batch.labels)))
    gradients, started = np.empty_like(ready[0][0].vectors), time.perf_counter()
    for inputs, labels, weights in ready:
        network.core(inputs)
        trainer.learner.backward(inputs, labels, weights, weights, gradients[: len(labels)])
        trainer.learner.step()
    return sum(map(len, batches)) / (time.perf_counter() - started)


def _trained(store: str) -> tuple[float, float]:
    """Return the rate while it learns, and that of the whole process."""
    started = time.perf_counter()
    result = run_json(*FIDSTORE, "train", real_logs()[0].path, *SPEC, "--store", store, "--json")
    return result["rows"] / result["seconds"], result["rows"] / (time.perf_counter() - started)


def _over_http() -> tuple[float, float]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    with fresh_redis() as redis, server([*FIDSTORE, "serve", *SPEC, "--store", redis, "--port", port], url):
        return _trained(url)


def default() -> None:
    titles = ["the dense network alone"]
    titles += [where + when for where in ("in memory", "through HTTP and Redis") for when in ("", ", with start-up")]
    turns = [[_dense_alone(), *_trained("memory://"), *_over_http()] for _ in range(3)]
    _print_rates(dict(zip(titles, map(median, zip(*turns, strict=True)), strict=True)))


def _print_rates(rates: dict[str, float]) -> None:
    first = next(iter(rates.values()))
    rows = [[title, f"{rate:,.0f}", f"{rate / first:.2f}"] for title, rate in rates.items()]
    print_table(["Learner", "Rows a second", "Over the first"], rows)
