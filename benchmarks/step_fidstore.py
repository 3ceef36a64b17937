"""Time fidstore's step: `step_fidstore.py URL SEED [CACHE]`."""

import sys

import workload

from fidstore.featurizer import Spec
from fidstore.store import open_store


def main(url: str, seed: str, cache: str = "256MB") -> None:
    columns = [f"C{slot}" for slot in range(len(workload.CARDINALITIES))]
    gradients = workload.gradients(int(seed))
    with open_store(url, Spec.for_columns(columns, dim=workload.DIM, optimizer="adagrad"), cache=cache) as store:

        def step(fids: object) -> None:
            store.lookup(fids)
            store.update(fids, gradients)

        workload.measure(step, store.lookup, store.compact, workload.batches(int(seed)))


if __name__ == "__main__":
    main(*sys.argv[1:])
