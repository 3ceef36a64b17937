"""`fidstore init --search-crosses`: add to a spec the crosses that make the default model better on a sample.

Each round ranks all pairs of slots by a cheap estimate (`featurizer/inference/crosses.py`), and trains the model once
more with the best one. The cross stays if the loss, with each batch predicted before it is learned, falls.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import tomlkit

from ...common.arrays import Float64Array, Int64Array
from ...featurizer import Batch, Featurizer, Spec
from ...featurizer.inference.crosses import rank_crosses
from ...featurizer.inference.sample import Sample
from ...featurizer.rebatching import rebatch
from ...store import open_store
from .loop import BATCH_ROWS
from .trainer import Trainer

_MOST_PASSES = 8
_MOST_FAILURES = 3
_MOST_SLOT_EXAMPLES = 30_000_000  # in all passes, so that a wide spec gets fewer
# A low bar will do: the estimate has ruled chance out, and a cross gains more on a whole log than on its start.
_LEAST_STANDARD_ERRORS = 1.0
_LEAST_SHARE = 0.0005  # of the loss


@dataclass(frozen=True)
class _Pass:
    """One pass of the model over the sample. The arrays are by example, and are 0 where a label is missing.

    `losses` are summed over the tasks. `errors` and `curvatures` are those of the first task.
    """

    spec: Spec
    batch: Batch
    starts: Int64Array
    losses: Float64Array
    errors: Float64Array
    curvatures: Float64Array


def with_crosses(text: str, sample: Sample) -> str:
    """Return a spec's text with the crosses that pay, each with a comment on its gain and its cost in rows."""
    best = _train(text, sample)
    slots = [feature.name for feature in best.spec.features if feature.element is None]
    columns = {feature.name: feature.column for feature in best.spec.features}
    plain_rows = len(np.unique(best.batch.fids))
    most_passes = min(_MOST_PASSES, max(2, _MOST_SLOT_EXAMPLES // len(best.batch.fids)))
    tried = set()
    failures = 0
    ranked = rank_crosses(best.batch, best.starts, best.errors, best.curvatures, slots)
    while ranked and len(tried) < most_passes and failures < _MOST_FAILURES:
        pair = ranked.pop(0)
        of_columns = frozenset(columns[slot] for slot in pair)
        if len(of_columns) == 1 or of_columns in tried:
            continue
        tried.add(of_columns)
        trial = _train(text + _cross_table(best.spec, pair, ""), sample)
        saved = best.losses - trial.losses
        if not _is_clear_gain(saved, best):
            failures += 1
            continue
        rows = len(np.unique(trial.batch.fids)) - len(np.unique(best.batch.fids))
        comment = (
            f"lowers the loss by {saved.sum() / best.losses.sum():.2%}; costs {rows:,} rows in the sample's "
            f"{len(saved):,} examples, where the plain slots have {plain_rows:,}"
        )
        text += _cross_table(best.spec, pair, comment)
        best = trial
        ranked = rank_crosses(best.batch, best.starts, best.errors, best.curvatures, slots)
    if len(tried) == failures:
        return f"{text}\n# No cross lowered the loss on the sample.\n"
    return text


def _is_clear_gain(saved: Float64Array, best: _Pass) -> bool:
    """The examples of a batch are not independent, so the standard error is taken over batches."""
    by_batch = np.add.reduceat(saved, best.starts[:-1])
    standard_error = by_batch.std() * np.sqrt(len(by_batch))
    return bool(saved.sum() > max(_LEAST_STANDARD_ERRORS * standard_error, _LEAST_SHARE * best.losses.sum()))


def _cross_table(spec: Spec, pair: tuple[str, str], comment: str) -> str:
    name = "_x_".join(slot[:120] for slot in pair)
    while name in spec.slots:
        name += "_"
    table = tomlkit.table()
    table.update({"id": spec.features[-1].id + 1, "cross": list(pair)})
    slots = tomlkit.table(is_super_table=True)
    slots[name] = table.comment(comment)
    return "\n" + tomlkit.dumps({"slots": slots})


def _train(text: str, sample: Sample) -> _Pass:
    spec = Spec.loads(text).without("time")
    whole = Featurizer(spec, outcomes="required")(sample)
    batches = list(rebatch([whole], BATCH_ROWS))
    with open_store("memory://", spec) as store:
        trainer = Trainer(store)
        predictions = np.concatenate([trainer.learn(batch).reshape(len(batch), -1) for batch in batches])

    assert whole.task_labels is not None
    labels = whole.task_labels.astype(np.float64)
    weights = np.ones(len(whole)) if whole.weights is None else whole.weights / max(whole.weights.mean(), 1e-30)
    by_task = [
        np.nan_to_num(weights * _loss_terms(target.loss, predictions[:, task], labels[:, task]))
        for task, target in enumerate(spec.targets)
    ]
    starts = np.array(list(accumulate(map(len, batches), initial=0)))
    _, errors, curvatures = by_task[0]
    return _Pass(spec, whole, starts, np.sum(by_task, axis=0)[0], errors, curvatures)


def _loss_terms(loss: str, predictions: Float64Array, labels: Float64Array) -> Float64Array:
    """Return each example's loss, error and curvature, as (3, examples). A squared loss is in units of variance."""
    errors = labels - predictions
    if loss == "mse":
        known = errors[~np.isnan(errors)]
        errors /= max(known.std(), 1e-30) if len(known) else 1
        return np.array([errors**2 / 2, errors, np.where(np.isnan(errors), np.nan, 1)])
    curvatures = np.where(np.isnan(errors), np.nan, predictions * (1 - predictions))
    return np.array([-np.log(np.maximum(1 - np.abs(errors), 1e-9)), errors, curvatures])
