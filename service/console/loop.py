"""Is the loop healthy? It is judged from what /v1/learning reports."""

from ...common.display import Value, shown
from ...common.page import Block, Column, Commands, Figure, Figures, Section, Table, Verdict
from ..learning import Learning
from .facts import Facts

_LAG_SECONDS = 60  # a learner that is further behind is not keeping up
_FEWEST_ROWS = 1000  # to expect feedback from
_LOST_SHARE = 0.01
_MISSED_SHARE = 0.1

_TASK_COLUMNS = (
    Column("Task"),
    Column("Positives", "rows learned with a label above 0"),
    Column("Mean label", "of the rows learned lately"),
    Column("Mean prediction", "of the rows shown lately"),
    Column("AUC", "of the predictions as served, among only the rows that were shown"),
    Column("Loss", "their log-loss, or RMSE for a task that predicts a value"),
    Column("Base loss", "that of always predicting the mean label. The loss should be lower"),
    Column("Calibration", "predicted positives over observed ones. 1 is right"),
)
_SLOT_COLUMNS = (
    Column("Slot"),
    Column("Missing in training", "recent values that were empty", "percent"),
    Column("Missing in serving", "far more than in training means that callers leave the column out", "percent"),
    Column("Unknown in training", "recent values whose vector had learned nothing", "percent"),
    Column("Unknown in serving", "far more than in training means that callers spell them differently", "percent"),
)


def loop_section(facts: Facts, learner_commands: list[str]) -> Section:
    learning = facts.learning
    has_loop = facts.spec.join_window is not None
    blocks: list[Block] = []
    if has_loop:
        if learner_commands and learning.model.version and not learning.learner.alive:
            blocks.append(Commands("To start a learner", learner_commands))
        blocks += [Figures(_counts(learning)), _task_table(learning)]
    if any(slot.serving for slot in learning.slots.values()):
        blocks.append(_slot_table(learning))
    return Section("Is the loop healthy?" if has_loop else "Is it still being trained?", blocks, loop_verdict(facts))


def learner_figure(facts: Facts) -> Figure:
    learner = facts.learning.learner
    state = "Running" if learner.alive else "Not running"
    verdict = loop_verdict(facts)
    note = verdict.headline if learner.alive and not learner.paused else "The model does not change."
    return Figure("Learner", "Paused" if learner.paused else state, note, tone=verdict.tone)


def loop_verdict(facts: Facts) -> Verdict:
    """Return the worst thing that is true now."""
    learning = facts.learning
    learner = learning.learner
    has_loop = facts.spec.join_window is not None
    if learner.paused:
        return Verdict("Learning is paused.", learner.pause_reason or "", "bad")
    if not learner.alive and has_loop:
        reason = f"{learning.backlog or 0:,} rows are ready to be learned. Start one, or serve with --learn."
        return Verdict("No learner is running.", reason, "bad")
    if not learner.alive:
        return Verdict("No trainer is running.", "To learn from live feedback, put a join_window in the spec.")
    if learner.lag_seconds is not None and learner.lag_seconds > _LAG_SECONDS:
        reason = f"{shown(learner.lag_rows)} rows are ready, and have not been learned."
        return Verdict(f"The learner is {shown(learner.lag_seconds, 'seconds')} behind.", reason, "warning")
    if not has_loop:
        return Verdict("A trainer is running.", f"It has learned {learning.learned:,} examples in this run.", "good")
    return _feedback_verdict(learning)


def _feedback_verdict(learning: Learning) -> Verdict:
    silent = [name for name, task in learning.tasks.items() if task.loss == "bce" and not task.positives]
    if silent and learning.learned >= _FEWEST_ROWS:
        reason = f"None of {learning.learned:,} learned rows was positive. Check that callers send /v1/feedback."
        return Verdict(f"No feedback has come for {', '.join(silent)}.", reason, "warning")
    lost = learning.lost or 0
    if lost > _LOST_SHARE * max(learning.learned, _FEWEST_ROWS):
        reason = "The impression log was full. If the count still rises, raise join_budget."
        return Verdict(f"{lost:,} shown rows were not recorded.", reason, "warning")
    missed = (learning.late or 0) + (learning.unmatched or 0)
    if learning.learned >= _FEWEST_ROWS and missed > _MISSED_SHARE * (missed + (learning.positives or 0)):
        reason = "If the count still rises, lengthen join_window, and check the ids that callers send."
        return Verdict(f"{missed:,} pieces of feedback were late or unmatched.", reason, "warning")
    if not learning.learned:
        return Verdict("The learner is waiting for rows.", "A row is learned when its join window has closed.")
    return Verdict("The learner keeps up.", f"It has learned {learning.learned:,} rows that were shown.", "good")


def _counts(learning: Learning) -> list[Figure]:
    lag = shown(learning.learner.lag_seconds or 0, "seconds")
    return [
        Figure("Waiting", learning.waiting, "Rows shown, whose feedback may still come."),
        Figure("Backlog", learning.backlog, f"Rows ready to learn. The oldest has waited {lag}."),
        Figure("Learned", learning.learned, f"Another {learning.skipped:,} were skipped."),
        Figure("Lost", learning.lost, "Rows that a full log did not record."),
        Figure("Late feedback", learning.late, "It came after its window."),
        Figure("Unmatched", learning.unmatched, "Feedback with no known impression."),
    ]


def _task_table(learning: Learning) -> Table:
    rows: list[list[Value]] = []
    for name, task in learning.tasks.items():
        served = task.served
        losses = [served.rmse, served.base_rmse] if task.loss == "mse" else [served.log_loss, served.base_log_loss]
        means = [task.label_rate, served.mean_prediction]
        rows.append([name, task.positives, *means, served.auc, *losses, served.calibration])
    return Table(_TASK_COLUMNS, rows, "What was served")


def _slot_table(learning: Learning) -> Table:
    rows: list[list[Value]] = []
    for name, slot in learning.slots.items():
        sides = (slot.training, slot.serving)
        rows.append([name, *(side and side.missing for side in sides), *(side and side.unknown for side in sides)])
    return Table(_SLOT_COLUMNS, rows, "Do callers send what the trainer saw?")
