"""Is the model learning?"""

from typing import NamedTuple

from ...common.errors import ModelNotGiven
from ...common.page import Axis, Block, Commands, Figure, Section, Text, Verdict
from ...ctr.models.custom import require_flag
from ...ctr.training.sections import overall_verdict, task_sections
from ..charts import over_time
from .facts import Facts


class _Design(NamedTuple):
    """As much of the published design as `require_flag` reads."""

    model: str


def model_verdict(facts: Facts) -> Verdict:
    if not facts.learning.model.version:
        reason = "Vectors can be looked up and trained, but /v1/predict has no model to answer with."
        if facts.spec.join_window is not None:
            reason = "Until one does, /v1/predict gives every row the same prediction."
        return Verdict("No trainer has published yet.", reason)
    try:
        require_flag(_Design(model=facts.status.model or ""), facts.given_model)
    except ModelNotGiven as error:
        return Verdict("This service cannot serve the published model.", str(error), "bad")
    if not facts.status.tasks:
        return Verdict("This model was published without its scores.", "They appear when it is next trained.")
    return overall_verdict(facts.status.tasks)


def model_figures(facts: Facts) -> list[Figure]:
    model = facts.learning.model
    examples = f"{facts.curve[-1]['rows']:,} examples learned" if facts.curve else None
    description = ", ".join(filter(None, [facts.status.model, examples]))
    return [
        Figure("Model version", model.version, description and f"{description}."),
        Figure("Model age", model.age_seconds, "The time since it was published.", "seconds"),
    ]


def model_sections(facts: Facts, commands: list[str], advice: str) -> list[Section]:
    """Return a section for each task; or before the first model, the `commands` to train one, and `advice` on them."""
    if not facts.learning.model.version:
        blocks: list[Block] = [Commands("To train this namespace", commands), Text(advice)]
        if facts.learning.learner.alive:
            blocks = [Text("A trainer is running. It publishes once it has learned something.")]
        return [Section("How do I get a model?", blocks)]
    if facts.status.tasks:
        return task_sections(facts.status.tasks, facts.curve)

    runs = [{"title": "the model", "curve": facts.curve}]  # fidstore 0.1.0 published it
    charts = [over_time("Log-loss", runs, "log_loss", Axis("Log-loss")), over_time("AUC", runs, "auc", Axis("AUC"))]
    return [Section("Is the model learning?", charts)]
