"""The Redis backend's two shortcuts, each against redis-py's plain way."""

import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import workload
from machine import fresh_redis, print_table
from topology import fresh_cluster

from fidstore.featurizer import Spec
from fidstore.store import open_store
from fidstore.store.backends.redis import backend, scripts
from fidstore.store.backends.redis.hashes import group_by_hash
from fidstore.store.backends.redis.pipeline import Call, Pipeline, pack

SPEC = Spec.for_columns([f"C{slot}" for slot in range(len(workload.CARDINALITIES))])


def _plain_pipeline(self: Pipeline, calls: list[Call]) -> list[list]:
    """Run calls that are only a script through redis-py's own pipeline."""
    commands = self._client.pipeline(transaction=False)
    for call in calls:
        commands.execute_command("EVALSHA", scripts.sha_of(call.script), 2, *call.keys, *call.arguments)
    return [[reply] for reply in commands.execute()]


def _plain_hmget(prefix: bytes, keys: np.ndarray) -> tuple[np.ndarray, bytes, int]:
    order, groups = group_by_hash(keys)
    fields = keys[order].view("V8").tolist()
    commands = []
    start = 0
    for digits, count in groups.tolist():
        commands.append(pack(b"HMGET", prefix + digits.to_bytes(4, "little"), *fields[start : start + count]))
        start += count
    return keys[order], b"".join(commands), len(commands)


def _milliseconds(lookup: Callable, batches: np.ndarray) -> float:
    started = time.perf_counter()
    for fids in batches:
        lookup(fids)
    return 1000 * (time.perf_counter() - started) / len(batches)


def _compare(title: str, url: str, batches: np.ndarray, cache: str, plain_way: Callable) -> list[str]:
    with open_store(url, SPEC, name=title.replace(" ", "-")[:40], cache=cache) as store:
        for fids in batches:
            store.update(fids, workload.gradients(batches))
        store.compact()
        times = []
        for _ in range(5):
            ours = _milliseconds(store.lookup, batches)
            with plain_way():
                times.append([ours, _milliseconds(store.lookup, batches)])
    ours, plain = np.median(times, axis=0)
    return [title, f"{ours:.2f}", f"{plain:.2f}", f"{plain / ours - 1:.0%}"]


def main() -> None:
    one_example = workload.batches(0, 1, 500)
    with fresh_redis() as one, fresh_cluster() as three:
        pipeline = lambda: patch.object(Pipeline, "run_all", _plain_pipeline)  # noqa: E731
        hmget = lambda: patch.object(backend, "hmget_commands", _plain_hmget)  # noqa: E731
        rows = [
            _compare("one example on one Redis", one, one_example, "256MB", pipeline),
            _compare("one example on a Cluster", three, one_example, "256MB", pipeline),
            _compare("a batch with a small cache", one, workload.batches(0, count=60), "3MB", hmget),
        ]
    print_table(["Lookup", "As it is, ms", "The plain way, ms", "Longer by"], rows)
