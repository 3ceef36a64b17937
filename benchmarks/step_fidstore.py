"""Time fidstore's step: `step_fidstore.py URL BATCHES.npy [CACHE [OPTIMIZER DTYPE]]`."""

import sys

import numpy as np
import workload

from fidstore.featurizer import Spec
from fidstore.store import open_store


def main(url: str, file: str, cache: str = "256MB", optimizer: str = "adagrad", dtype: str = "float32") -> None:
    columns = [f"C{slot}" for slot in range(len(workload.CARDINALITIES))]
    batches = np.load(file)
    gradients = workload.gradients(batches)
    spec = Spec.for_columns(columns, dim=workload.DIM, optimizer=optimizer, dtype=dtype, ttl="30d")
    with open_store(url, spec, cache=cache) as store:

        def step(fids: object) -> None:
            store.lookup(fids)
            store.update(fids, gradients)

        workload.measure(step, store.lookup, store.compact, list(batches))


if __name__ == "__main__":
    main(*sys.argv[1:])
