from pathlib import Path

import polars as pl

from fidstore.simulation import ClickStream, variants
from fidstore.simulation.comparison import Comparison


def test_semantic_beats_tiered_and_random_codes_on_new_and_rare_items():
    stream = ClickStream(items=10_000, item_lifetime=20_000)
    pl.concat(stream.chunks(30_000)).write_parquet("clicks.parquet")
    spec = variants.with_slot_keys(stream.spec(), {"item_id": {"companions": ["category"]}})
    data = Comparison(Path("clicks.parquet"), spec, by="item_id", slots=spec.slots_but(["category"]))
    modes = ["semantic", "tiered", "semantic:codes=random"]
    semantic, *others = (data.run(mode, variants.compressed(spec, mode, 60_000)).scores for mode in modes)
    for kind in ("new", "rare"):
        assert semantic[kind].auc > max(each[kind].auc for each in others) + 0.02
