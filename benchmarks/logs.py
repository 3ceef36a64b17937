"""The real logs that quality is measured on. FIDSTORE_DATA names their folder."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fidstore.featurizer import Spec
from fidstore.featurizer.files import read_rows

CRITEO = Spec.load(Path(__file__).parent.parent / "examples" / "criteo.toml")
_NEWS = "user_id article_id context_article_id device_type is_sso_user is_subscriber gender age postcode"
NEWS = Spec.for_columns(_NEWS.split(), label="click", group="impression_id")
_MOVIE_SLOTS = {"user_id": {"id": 1}, "movie_id": {"id": 2}, "year": {"id": 3}, "genres": {"id": 4, "split": "|"}}
MOVIES = Spec.from_dict({"name": "movies", "label": "liked", "slots": _MOVIE_SLOTS})


@dataclass(frozen=True)
class Log:
    """`options` are what a user would give `fidstore train`. `spec` has only the plain features, without counts."""

    title: str
    path: Path
    options: str
    spec: Spec


def real_logs() -> list[Log]:
    """Return Criteo, EB-NeRD and MovieTweetings, in that order."""
    folder = os.environ.get("FIDSTORE_DATA")
    if not folder:
        sys.exit("Set FIDSTORE_DATA to the folder of criteo.tsv.gz, ebnerd.csv.gz and movietweetings.csv.gz.")
    news_options = "--label click --time impression_time --group impression_id --ignore session_id"
    return [
        Log("Criteo", Path(folder, "criteo.tsv.gz"), "--label 1", CRITEO),
        Log("EB-NeRD", Path(folder, "ebnerd.csv.gz"), news_options, NEWS),
        Log("MovieTweetings", Path(folder, "movietweetings.csv.gz"), "--label liked --time timestamp", MOVIES),
    ]


def harder_logs(scratch: Path) -> list[Log]:
    """Write a short log and a log with rare clicks, each from Criteo (many columns) and MovieTweetings (few)."""
    criteo, _, movies = real_logs()
    logs = []
    for log in (criteo, movies):
        rows = pl.concat(read_rows(log.path, [log.spec.label], everything=True))
        clicked = (rows[log.spec.label] == "1").to_numpy()
        share_of_clicks_kept = 0.002 * (~clicked).sum() / clicked.sum()
        kept = ~clicked | (np.random.default_rng(7).random(len(rows)) < share_of_clicks_kept)
        for title, cut in {"10,000 rows": rows[50_000:60_000], "0.2% positives": rows.filter(kept)}.items():
            path = scratch / f"cut{len(logs)}.tsv"
            cut.write_csv(path, separator="\t", include_header=log is not criteo)
            logs.append(Log(f"{log.title}, {title}", path, log.options, log.spec))
    return logs
