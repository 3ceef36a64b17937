"""More processes and more nodes: ranks that own shards, independent writers, a Cluster, and HTTP callers."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import redis
import workload
from machine import HERE, free_port, fresh_redis, peer_python, print_table, service
from serving import JSON, requests_per_second
from topology import delayed_link, fresh_cluster

from fidstore.featurizer import Spec
from fidstore.store import open_store

COLUMNS = [f"C{slot}" for slot in range(len(workload.CARDINALITIES))]
TURNS = 3


class Work(NamedTuple):
    """Batches a second in all; and for each batch, CPU milliseconds with Redis's, and megabytes through Redis."""

    rate: float
    cpu: float
    megabytes: float


def _spec() -> Spec:
    return Spec.for_columns(COLUMNS, name=uuid.uuid4().hex, ttl="1d")


def _run_processes(command: list[Any], count: int, shards: int) -> Work:
    """Run processes that use `workload.measure_rank`, against a fresh Redis."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(count)}
    with ExitStack() as stack:
        url = stack.enter_context(fresh_redis())
        client = stack.enter_context(redis.Redis.from_url(url))
        open_store(url, _spec(), shards=shards).close()
        processes = []
        for rank in range(count):
            environment = os.environ | job | {"RANK": str(rank), "GLOO_SOCKET_IFNAME": "lo"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes.append(stack.enter_context(subprocess.Popen([*command, url], env=environment, **pipes)))

        def next_lines() -> tuple[list[str], dict[str, Any]]:
            lines = [process.stdout.readline() for process in processes]
            info = client.info()
            for process in processes:
                print(file=process.stdin, flush=True)
            return lines, info

        _, before = next_lines()
        lines, after = next_lines()
    seconds = [json.loads(line) for line in lines]
    batches = count * (workload.RANK_BATCHES - workload.RANK_WARM_UP)
    redis_cpu = sum(after[key] - before[key] for key in ("used_cpu_sys", "used_cpu_user"))
    cpu = redis_cpu + sum(each["cpu"] for each in seconds)
    traffic = sum(after[key] - before[key] for key in ("total_net_input_bytes", "total_net_output_bytes"))
    return Work(batches / max(each["wall"] for each in seconds), 1000 * cpu / batches, traffic / 1e6 / batches)


def _median_work(cases: dict[str, tuple[list[Any], int, int]], turns: int = TURNS) -> dict[str, Work]:
    runs = [[_run_processes(*case) for case in cases.values()] for _ in range(turns)]
    return {title: Work(*each) for title, each in zip(cases, np.median(runs, axis=0), strict=True)}


def _print_work(found: dict[str, Work]) -> None:
    first = next(iter(found.values()))
    rows = [
        [
            title,
            f"{work.rate:,.0f} ({work.rate / first.rate:.2f})",
            f"{work.cpu:.1f} ({work.cpu / first.cpu:.2f})",
            f"{work.megabytes:.2f} ({work.megabytes / first.megabytes:.2f})" if work.megabytes > 0.001 else "",
        ]
        for title, work in found.items()
    ]
    print_table(["Setup", "Batches a second, in all", "CPU per batch, ms", "Through Redis per batch, MB"], rows)


def ranks() -> None:
    ours = [sys.executable, HERE / "step_ranks.py"]
    cases = {"1 rank, 1 shard": (ours, 1, 1)}
    cases |= {f"{count} ranks, 24 shards": (ours, count, 24) for count in (2, 4, 8)}
    _print_work(_median_work(cases))


def torchrec() -> None:
    theirs = [peer_python("torchrec"), HERE / "step_torchrec.py"]
    _print_work(
        _median_work(
            {f"TorchRec, {count} rank{'s' * (count > 1)}": (theirs, count, 1) for count in (1, 2, 4, 8)}, turns=1
        )
    )


def writers() -> None:
    ours = [sys.executable, HERE / "step_writer.py"]
    _print_work(_median_work({f"{count} independent": (ours, count, 1) for count in (1, 2, 4, 8)}))


def _mean_milliseconds(call: Callable[[Any], object], inputs: Any) -> float:
    started = time.perf_counter()
    for each in inputs:
        call(each)
    return 1000 * (time.perf_counter() - started) / len(inputs)


def _step_and_lookup(url: str, **options: Any) -> tuple[float, float]:
    """Return the milliseconds of a step, with its share of compaction, and of a lookup of one example."""
    batches = workload.batches(0, workload.RANK_ROWS, workload.RANK_BATCHES)
    gradients = workload.gradients(batches)
    with open_store(url, _spec(), **options) as store:

        def step(fids: np.ndarray) -> None:
            store.lookup(fids)
            store.update(fids, gradients)
            if np.array_equal(fids, batches[-1]):
                store.compact()

        _mean_milliseconds(step, batches[: workload.RANK_WARM_UP])
        store.compact()
        step_time = _mean_milliseconds(step, batches[workload.RANK_WARM_UP :])
        return step_time, _mean_milliseconds(store.lookup, batches[0].reshape(len(COLUMNS), -1).T.copy())


def cluster() -> None:
    with fresh_redis() as one, fresh_cluster() as three, delayed_link(one) as slow, fresh_cluster(True) as slow_three:
        cases = {
            "one Redis": lambda: _step_and_lookup(one),
            "a Cluster of three, 12 shards": lambda: _step_and_lookup(three),
            "one Redis, 1 ms away": lambda: _step_and_lookup(slow),
            "the Cluster, 1 ms away": lambda: _step_and_lookup(slow_three),
            "the Cluster, 1 ms away, `max_staleness`": lambda: _step_and_lookup(slow_three, max_staleness="1s"),
        }
        times = np.median([[case() for case in cases.values()] for _ in range(TURNS)], axis=0)
    rows = [
        [title, f"{step:.1f} ({step / times[0, 0]:.2f})", f"{lookup:.2f} ({lookup / times[0, 1]:.2f})"]
        for title, (step, lookup) in zip(cases, times, strict=True)
    ]
    print_table(["Store", "A step, ms", "A lookup of one example, ms"], rows)


def callers() -> None:
    """Each request updates the 26 FIDs of one example, on a folder."""
    fids = workload.batches(0, 1, 1)[0].tolist()
    body = {"fids": list(map(str, fids)), "gradients": [[0.01] * workload.DIM] * len(fids)}
    with tempfile.TemporaryDirectory() as folder, service("--columns", ",".join(COLUMNS), "--store", folder) as url:
        runs = [
            [requests_per_second(f"{url}/v1/gradients", body, JSON, count) for count in (1, 32)] for _ in range(TURNS)
        ]
    one, many = (median(rates) for rates in zip(*runs, strict=True))
    print_table(
        ["1 caller, updates/s", "32 callers", "Over one"], [[f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}x"]]
    )
