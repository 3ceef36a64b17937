"""Fill Feast's Redis store and serve it: `serve_feast.py REDIS_URL PORT FIDS.npy`.

This is Feast's best case: one feature view keyed by FID, with the whole vector as one field. Feast's registry is
written to the current folder.
"""

import datetime
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import uvicorn
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.feature_server import get_app
from feast.types import Array, Float32, Int64


def main(url: str, port: str, fids_file: str) -> None:
    online = f"online_store: {{type: redis, connection_string: '{url.removeprefix('redis://')}'}}"
    settings = ["project: vectors", "registry: registry.db", "provider: local", "entity_key_serialization_version: 3"]
    Path("feature_store.yaml").write_text("\n".join([*settings, online]))
    fids = np.load(fids_file)
    vectors = list(np.random.default_rng(0).normal(0, 0.01, (len(fids), 16)).astype(np.float32))
    frame = pd.DataFrame({"fid": fids, "vector": vectors, "at": datetime.datetime.now(datetime.UTC)})
    frame.to_parquet("vectors.parquet")
    key = Entity(name="fid", join_keys=["fid"], value_type=ValueType.INT64)
    store = FeatureStore(".")
    schema = [Field(name="fid", dtype=Int64), Field(name="vector", dtype=Array(Float32))]
    source = FileSource(path="vectors.parquet", timestamp_field="at")
    store.apply([key, FeatureView(name="rows", entities=[key], schema=schema, source=source)])
    store.write_to_online_store("rows", frame)
    uvicorn.run(get_app(store), host="127.0.0.1", port=int(port), access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
