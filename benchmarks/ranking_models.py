"""Several tasks against one, and attention against averaging."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Iterable

import polars as pl
from logs import real_logs
from machine import FIDSTORE, print_table, run_json

from fidstore.ctr import Scores, Trainer
from fidstore.featurizer import Batch, Featurizer, Spec, rebatch
from fidstore.simulation.histories import HISTORY_SPEC, clicks_with_history
from fidstore.store import open_store

BATCH_SIZE = 256
KUAIRAND_TASKS = ["is_click", "is_like", "long_view", "log_watch_seconds"]
LAST_CLICKS = 20


def _train_kuairand(tasks: list[str]) -> tuple[float, list[str]]:
    """Return the command's seconds, and each task's AUC or RMSE."""
    path = real_logs()[0].path.with_name("kuairand.csv.gz")
    options = ["--label", ",".join(tasks), "--time", "time_ms", "--batch-size", BATCH_SIZE, "--store", "memory://"]
    if others := [task for task in KUAIRAND_TASKS if task not in tasks]:
        options += ["--ignore", ",".join(others)]
    if tasks == ["log_watch_seconds"]:
        options += ["--loss", "mse"]
    started = time.perf_counter()
    result = run_json(*FIDSTORE, "train", path, *options, "--json")
    seconds = time.perf_counter() - started
    scores = result["tasks"]
    return seconds, [f"{scores[task]['auc'] or scores[task]['rmse']:.4f}" for task in tasks]


def tasks(repeats: int = 3) -> None:
    """KuaiRand's four tasks in one model, against a model for each. Times are the whole command's."""
    alone = [_train_kuairand([task])[1][0] for task in KUAIRAND_TASKS]
    runs = [(_train_kuairand(KUAIRAND_TASKS[:1]), _train_kuairand(KUAIRAND_TASKS)) for _ in range(repeats)]
    one = statistics.median(seconds for (seconds, _), _ in runs)
    four = statistics.median(seconds for _, (seconds, _) in runs)
    rows = [
        ["A model for each", *alone, f"{one:.1f} s each"],
        ["One model", *runs[0][1][1], f"{four:.1f} s, {four / one:.2f} times as long"],
    ]
    print_table(["AUC, or RMSE", *(f"`{task}`" for task in KUAIRAND_TASKS), "Time"], rows)


def _scores(spec: Spec, batches: Iterable[Batch], model: str) -> Scores:
    with open_store("memory://", spec) as store:
        trainer = Trainer(store, model=model)
        for batch in batches:
            trainer.learn(batch)
    return trainer.metrics.whole()


def _auc(spec: Spec, rows: pl.DataFrame, model: str) -> str:
    batches = rebatch(map(Featurizer(spec), rows.iter_slices(16_384)), BATCH_SIZE)
    scores = _scores(spec, batches, model)
    return f"{scores.auc:.4f}" + ("" if scores.group_auc is None else f" (group AUC {scores.group_auc:.4f})")


def with_last_clicks(rows: pl.DataFrame) -> pl.DataFrame:
    """Add each user's last clicks. A click counts only once its second has passed, so no impression sees its own."""
    clicked: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=LAST_CLICKS))
    pending: list[tuple[str, str]] = []
    histories = []
    now = None
    for shown_at, user, article, click in rows.select("impression_time", "user_id", "article_id", "click").iter_rows():
        if shown_at != now:
            for clicker, clicked_article in pending:
                clicked[clicker].append(clicked_article)
            pending.clear()
            now = shown_at
        histories.append("|".join(clicked[user]))
        if click == "1":
            pending.append((user, article))
    return rows.with_columns(last_clicks=pl.Series(histories))


def attention(simulated_rows: int = 60_000, news_rows: int | None = None) -> None:
    """`din` against `dcn`, which averages the same history."""
    table = []
    streams = {"the candidate itself, among 20": (500, 500, 20), "an item of its topic, among 10": (200, 20, 10)}
    for title, (items, topics, length) in streams.items():
        rows = clicks_with_history(simulated_rows, items=items, topics=topics, length=length)
        table.append([f"Simulated: {title}", "", *(_auc(HISTORY_SPEC, rows, model) for model in ("dcn", "din"))])

    news = real_logs()[1]
    rows = with_last_clicks(pl.read_csv(news.path, infer_schema=False, n_rows=news_rows))
    plain = news.spec.to_dict() | {"counts": True}
    history = {"last_clicks": {"share": "article_id", "pooling": "none", "split": "|", "max_length": LAST_CLICKS}}
    with_history = Spec.from_dict(plain | {"slots": plain["slots"] | history})
    aucs = [_auc(Spec.from_dict(plain), rows, "dcn"), *(_auc(with_history, rows, model) for model in ("dcn", "din"))]
    table.append([f"EB-NeRD, with each user's last {LAST_CLICKS} clicks", *aucs])
    print_table(["AUC", "No history", "Averaged (`dcn`)", "Attention (`din`)"], table)
