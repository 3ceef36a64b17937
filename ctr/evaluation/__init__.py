"""Scoring the published model on a labelled file or folder. Nothing is learned, and no embedding row is renewed.

The file is streamed, so memory does not grow with it. It is read once for the scores; once before that, to find the
most frequent values of the column that they are broken down by; and once after, for the slots' importance.
"""

from dataclasses import dataclass
from os import PathLike

from ...common.errors import InputError
from ...featurizer import Featurizer, Spec
from ...featurizer.files import Skip
from ...store import Store
from ..metrics import Scores, TaskMetrics
from ..network.network import Network
from ..training.verdict import Verdict, judge
from .importance import Importance, Sample, importances
from .reading import WeightedBatches, add_scores, without_renewal
from .segments import Segments


@dataclass(frozen=True)
class TaskEvaluation:
    """`segments` has the most frequent value first. Its key None stands for all the values beyond `MAX_SEGMENTS`."""

    loss: str
    whole: Scores
    recent: Scores
    segments: dict[str | None, Scores]
    importance: list[Importance]

    @property
    def verdict(self) -> Verdict:
        return judge(self.whole)


@dataclass(frozen=True)
class Evaluation:
    examples: int
    tasks: dict[str, TaskEvaluation]
    bounded_weights: int


def evaluate_file(
    store: Store,
    network: Network,
    path: PathLike[str],
    spec: Spec,
    *,
    negative_rate: float,
    by: str | None = None,
    importance: bool = False,
    skip: Skip | None = None,
) -> Evaluation:
    """Score a network on a file that kept `negative_rate` of its negatives.

    `spec` is the store's, with the label, weight and group columns to read. `skip` is that of `read_batches`.
    """
    spec = Spec.from_dict(spec.to_dict() | {"time": None, "time_format": None})  # scoring needs no times
    losses = {target.name: target.loss for target in spec.targets}
    if negative_rate < 1 and spec.targets[0].loss != "bce":
        raise InputError(
            "--negative-rate needs a first task that is binary, since its negatives were the ones dropped."
        )
    slots = network.design.slots
    plain = Featurizer(spec, slots=slots, outcomes="required")
    segments = None if by is None else Segments(spec, slots, path, by)
    metrics = TaskMetrics(losses)
    sample = Sample()
    batches = WeightedBatches(path, segments or plain, negative_rate, skip)
    for batch in batches:
        predicted = network.predict(without_renewal(store), batch)
        add_scores(metrics, batch, predicted)
        if segments is not None:
            segments.score(batch, predicted)
        if importance:
            sample.add(batch)
    if not metrics.examples:
        raise InputError(f"{path} has no rows.")

    by_slot = {}
    if importance:
        second_pass = WeightedBatches(path, plain, negative_rate, skip and (lambda already_reported: None))
        by_slot = importances(store, network, losses, second_pass, sample)
    tasks = {
        task: TaskEvaluation(
            each.loss, each.whole(), each.recent(), segments.scores(task) if segments else {}, by_slot.get(task, [])
        )
        for task, each in metrics.by_task.items()
    }
    return Evaluation(metrics.examples, tasks, batches.bounded_weights)
