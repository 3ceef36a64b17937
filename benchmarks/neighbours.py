"""Whether a film's nearest neighbours are like it, on MovieTweetings. No model is shown the genres or the year."""

import runpy

import numpy as np
import polars as pl
from logs import real_logs
from machine import HERE, print_table

from fidstore.ctr import Trainer
from fidstore.featurizer import Spec
from fidstore.store import open_store

LEAST_RATINGS = 30
NEAREST = 10
# Films and their sequels, by IMDb id.
SEQUELS = {
    "Iron Man": ("0371746", "1228705"),
    "The Hangover": ("1119646", "1411697"),
    "Batman Begins": ("0372784", "0468569"),
    "The Godfather": ("0068646", "0071562"),
    "The Fellowship of the Ring": ("0120737", "0167261"),
    "Before Sunrise": ("0112471", "0381681"),
    "Star Trek": ("0796366", "1408101"),
    "Despicable Me": ("1323594", "1690953"),
    "Fast Five": ("1596343", "1905041"),
    "Taken": ("0936501", "1397280"),
    "Monsters, Inc.": ("0198781", "1453405"),
    "Kick-Ass": ("1250777", "1650554"),
}


def _scores(order: np.ndarray, films: pl.DataFrame) -> list[str]:
    genres = [set((text or "").split("|")) for text in films["genres"]]
    nearest = order[:, :NEAREST].tolist()
    overlaps = [
        len(own & genres[j]) / len(own | genres[j]) for own, row in zip(genres, nearest, strict=True) for j in row
    ]
    place = {film: number for number, film in enumerate(films["item"])}
    pairs = [(place[first], place[second]) for first, second in SEQUELS.values() if place.keys() >= {first, second}]
    ranks = [1 + order[first].tolist().index(second) for first, second in pairs]
    return [f"{np.mean(overlaps):.3f}", f"{np.median(ranks):.0f} of {len(films) - 1}, over {len(pairs)} pairs"]


def main() -> None:
    two_tower = runpy.run_path(str(HERE.parent / "examples" / "two_tower.py"))
    ratings = pl.read_csv(real_logs()[2].path, infer_schema=False).rename({"user_id": "user", "movie_id": "item"})
    films = ratings.filter(pl.len().over("item") >= LEAST_RATINGS).unique("item").sort("item")
    items = films["item"].to_list()

    shuffled = np.random.default_rng(0).random((len(items), len(items))) + np.eye(len(items))
    orders = {"Random": shuffled.argsort()[:, :-1]}
    with open_store("memory://", Spec.for_columns(["user", "item"], label="liked", counts=True)) as store:
        trainer = Trainer(store)
        for rows in ratings.iter_slices(256):
            trainer.learn(rows)
        orders["The default model"] = two_tower["neighbours"](store, items)
    for epochs in (1, 5):
        with open_store("memory://", two_tower["SPEC"]) as store:
            two_tower["train"](store, ratings.select("user", "item"), epochs)
            orders[f"Two towers, passes: {epochs}"] = two_tower["neighbours"](store, items)
    header = ["Vectors", f"Genre overlap of the {NEAREST} nearest", "Median rank of a film's sequel"]
    print_table(header, [[title, *_scores(order, films)] for title, order in orders.items()])


if __name__ == "__main__":
    main()
