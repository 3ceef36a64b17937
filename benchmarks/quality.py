"""`fidstore train` with no tuning against the best of a grid of Vowpal Wabbit's settings."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from logs import CRITEO, Log, harder_logs, real_logs
from machine import FIDSTORE, peer_python, print_table, run_json

from fidstore.ctr import Metrics, Scores, Trainer
from fidstore.ctr.models import MODELS
from fidstore.featurizer import Featurizer, Spec, rebatch
from fidstore.featurizer.files import read_batches
from fidstore.featurizer.inference.fitting import fit_edges, rows_seen_by_trees, with_encoders
from fidstore.store import open_store

BATCH_SIZE = 256
LINEAR = [
    *(f"-l {rate}" for rate in (0.05, 0.1, 0.2, 0.5, 1, 2)),
    *(f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1" for rate in (0.02, 0.05, 0.1, 0.2, 0.5)),
    *(f"--adaptive -l {rate}" for rate in (0.02, 0.05, 0.1, 0.2)),
    "--coin",
]
QUADRATIC = [
    *(f"-q :: -l {rate}" for rate in (0.2, 0.5)),
    *(f"-q :: --ftrl --ftrl_alpha {rate}" for rate in (0.005, 0.03)),
]
VW_DRIVER = "import sys, vowpalwabbit; vowpalwabbit.Workspace(sys.argv[1]).finish()"


def write_for_vw(log: Log, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write the log in Vowpal Wabbit's format. Return the labels, and a mask of the lines that are only predicted.

    Each batch is written twice, first without labels. So Vowpal Wabbit predicts a whole batch before it learns any of
    it, as fidstore does.
    """
    labels = []
    predicting = []
    with path.open("w") as file:
        for batch in rebatch(read_batches(log.path, Featurizer(log.spec)), BATCH_SIZE):
            slots = batch.split([f"x{fid:x}" for fid in batch.fids.tolist()]).values()
            lines = [
                " ".join(f"|{chr(ord('A') + slot)} {' '.join(fids)}" for slot, fids in enumerate(row))
                for row in zip(*slots, strict=True)
            ]
            file.writelines(f"{line}\n" for line in lines)
            file.writelines(f"{2 * label - 1:.0f} {line}\n" for label, line in zip(batch.labels, lines, strict=True))
            labels.append(batch.labels)
            predicting += [True] * len(batch) + [False] * len(batch)
    return np.concatenate(labels), np.array(predicting)


def vowpal_wabbit(log: Log, scratch: Path) -> list[Scores]:
    """Return the scores of every setting in the grid."""
    python = peer_python("vw")
    labels, predicting = write_for_vw(log, scratch / "rows.vw")

    def score(number: int, setting: str) -> Scores:
        output = scratch / f"{number}.txt"
        options = f"-d {scratch / 'rows.vw'} --quiet -b 24 --loss_function logistic -p {output} {setting}"
        subprocess.run([python, "-c", VW_DRIVER, options], check=True)
        log_odds = np.loadtxt(output)[predicting]
        metrics = Metrics()
        metrics.add(1 / (1 + np.exp(-log_odds)), labels)
        return metrics.whole()

    settings = LINEAR + QUADRATIC
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(score, range(len(settings)), settings))


def fidstore(log: Log, *options: str) -> str:
    command = [*FIDSTORE, "train", log.path, *log.options.split(), *options]
    result = run_json(*command, "--store", "memory://", "--batch-size", BATCH_SIZE, "--json")
    return f"{result['auc']:.4f} / {result['log_loss']:.4f}"


def against_vowpal_wabbit() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for log in real_logs() + harder_logs(Path(scratch)):
            grid = vowpal_wabbit(log, Path(scratch))
            best = f"{max(each.auc for each in grid):.4f} / {min(each.log_loss for each in grid):.4f}"
            rows.append([log.title, fidstore(log), best])
    print_table(["AUC / log-loss", "fidstore", "Vowpal Wabbit, tuned"], rows)


def models() -> None:
    names = [name for name in MODELS if name != "din"]  # these logs have no history
    rows = [[f"`{model}`", *(fidstore(log, "--model", model) for log in real_logs())] for model in names]
    print_table(["AUC / log-loss", *(log.title for log in real_logs())], rows)


def encoders(seeds: int = 3) -> None:
    """Criteo's 13 numbers through each encoder alone. The model is DeepFM, with a dim of 8 and no counts."""
    path = real_logs()[0].path
    rows = []
    kinds = ("log", "uniform", "quantile", "tree", "raw", "youtube", "mlp", "field", "autodis")
    choices = {f"`{kind}`": {"encoder": kind} for kind in kinds} | {"`log` with `dense`": {"dense": True}}
    for title, keys in choices.items():
        slots = {name: slot | keys if "type" in slot else slot for name, slot in CRITEO.to_dict()["slots"].items()}
        spec = Spec.from_dict({"label": CRITEO.label, "dim": 8, "slots": slots})
        spec = with_encoders(spec, fit_edges(spec, path))
        batches = list(
            rebatch(read_batches(path, Featurizer(spec), held_out=rows_seen_by_trees(spec, path)), BATCH_SIZE)
        )
        scores = []
        for seed in range(seeds):
            with open_store("memory://", spec) as store:
                trainer = Trainer(store, model="deepfm", seed=seed)
                for batch in batches:
                    trainer.learn(batch)
            scores.append([trainer.metrics.whole().auc, trainer.metrics.whole().log_loss])
        rows.append([title, *(f"{mean:.4f}" for mean in np.mean(scores, axis=0))])
    print_table(["Encoder", "AUC", "Log-loss"], sorted(rows, key=lambda row: row[2]))
