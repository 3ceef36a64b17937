"""Time TensorFlow Recommenders Addons' step: `step_tfra.py URL BATCHES.npy`. It runs in an environment of its own.

It is given its best case: a compiled graph, ready tensors, duplicates merged once, and the rows that the lookup read
used again for the update. Weights and accumulators are two tables, as its optimizers keep them.
"""

import json
import sys
import tempfile
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import tensorflow as tf
import workload
from tensorflow_recommenders_addons import dynamic_embedding as de


def table(name: str, url: str, dim: int, initial: Any) -> Any:
    if url == "memory://":
        return de.get_variable(name, dim=dim, initializer=initial, kv_creator=de.CuckooHashTableCreator())
    settings = {
        "redis_connection_mode": 2,
        "redis_host_ip": ["127.0.0.1"],
        "redis_host_port": [urlsplit(url).port],
        "storage_slice": 4,
        "storage_slice_import": 4,
        "table_store_mode": 2,
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(settings, file)
        file.flush()
        creator = de.RedisTableCreator(de.RedisTableConfig(redis_config_abs_dir=file.name))
        return de.get_variable(name, dim=dim, initializer=initial, kv_creator=creator)


def main(url: str, file: str) -> None:
    batches = np.load(file)
    weights = table("weights", url, workload.DIM, tf.keras.initializers.RandomNormal(stddev=0.01))
    accumulators = table("accumulators", url, workload.DIM, 0.1)
    gradients = tf.constant(workload.gradients(batches))
    compiled = tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])

    @compiled
    def lookup(fids: Any) -> Any:
        distinct, places = tf.unique(fids)
        return tf.gather(weights.lookup(distinct), places)

    @compiled
    def step(fids: Any) -> Any:
        distinct, places = tf.unique(fids)
        rows = weights.lookup(distinct)
        summed = tf.math.unsorted_segment_sum(gradients, places, tf.size(distinct))
        squares = accumulators.lookup(distinct) + summed * summed
        accumulators.upsert(distinct, squares)
        weights.upsert(distinct, rows - 0.05 * summed / (tf.sqrt(squares) + 1e-10))
        return tf.gather(rows, places)

    workload.measure(step, lookup, lambda: None, [tf.constant(fids) for fids in batches])


if __name__ == "__main__":
    main(*sys.argv[1:])
