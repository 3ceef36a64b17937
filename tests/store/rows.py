"""Short ways to name rows and to see what they have learned."""

import numpy as np

from fidstore.store import open_store

SGD = {"kind": "sgd", "lr": 1.0}
EXACT = {"optimizer": SGD, "init_scale": 0.0}  # a row is then minus the sum of its gradients, exactly


def ids(*numbers, slot=1):
    return np.array(numbers, np.int64) + (slot << 48)


def push(store, fids, by=1.0, **options):
    return store.update(fids, np.full((len(fids), store.spec.width), -by, np.float32), **options)


def level(store, fids):
    return store.lookup(fids)[:, 0].tolist()


def initial(store, fids):
    with open_store("memory://", store.spec) as fresh:
        return fresh.lookup(fids)
