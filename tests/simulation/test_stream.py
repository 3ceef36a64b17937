import numpy as np
import polars as pl

from fidstore.simulation import ClickStream


def rows(count, **settings):
    return pl.concat(ClickStream(**settings).chunks(count))


def test_seed_fixes_the_stream_whatever_its_length():
    assert rows(5000).head(3000).equals(rows(3000))
    assert not rows(3000, seed=1).equals(rows(3000))


def test_clicks_happen_at_the_stated_probabilities():
    tenths = (
        rows(100_000)
        .group_by((pl.col("probability").rank() // 10_001).alias("tenth"))
        .agg(pl.mean("click", "probability"))
    )
    np.testing.assert_allclose(tenths["click"], tenths["probability"], atol=0.015)


def test_ids_come_and_go():
    stream = rows(100_000, item_lifetime=10_000)
    early = set(stream.head(10_000)["item_id"])
    late = set(stream.tail(10_000)["item_id"])
    assert len(early & late) < 0.01 * len(late)


def test_items_of_a_category_are_alike():
    items = rows(100_000).group_by("item_id").agg(pl.col("probability").mean(), pl.col("category").unique(), pl.len())
    assert items["category"].list.len().max() == 1
    seen = items.filter(pl.col("len") > 30).with_columns(pl.col("category").list.first())
    within = seen.select(pl.col("probability") - pl.col("probability").mean().over("category"))
    assert within["probability"].var() < 0.5 * seen["probability"].var()
