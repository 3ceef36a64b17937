"""The page of a scenario, which is both its report and what the command prints."""

from collections.abc import Sequence

from ..common.page import Column, Page
from ..ctr import Scores
from .advice import Advice
from .outcome import Outcome, Run
from .scenarios import Scenario
from .sections import Field, cost_section, learning_section, means_of, outcome_table, pick_section

# The scores that only a simulation can give, by their keys in a run.
_COLUMNS = {
    "excess": Column("over the ceiling", "Its log-loss minus that of the true probabilities. 0 is perfect."),
    "spread": Column("+-", "The standard deviation of that between the seeds."),
    "reborn_excess": Column("on recycled IDs", "The same, on the items that were given a dead item's ID."),
    "predicted_over_observed": Column("calibration", "Predicted clicks divided by observed clicks. 1 is right."),
}


def advise(scenario: Scenario, runs: Sequence[Run]) -> Advice:
    """`runs` are those of `run_scenario`."""
    references = [learner.title for learner in scenario.learners if learner.is_reference]
    return Advice([_outcome(run) for run in runs[:-1]], scenario.rule, [*references, runs[-1]["title"]])


def scenario_page(name: str, scenario: Scenario, runs: Sequence[Run], seeds: int, notes: Sequence[str] = ()) -> Page:
    advice = advise(scenario, runs)
    ceiling = [_outcome(runs[-1])]
    means = means_of(seeds)
    fields = [_field(key) for key in _COLUMNS if any(run[key] is not None for run in runs)]
    against_truth = outcome_table(advice, fields, "Against the true probabilities, which no model can beat", ceiling)
    sections = [
        pick_section(advice, [*_notes(scenario), *notes], ceiling),
        learning_section(advice, [against_truth], means, ceiling),
        cost_section(advice, means),
    ]
    subtitle = f"{scenario.question} {scenario.rows:,} examples. {means}"
    return Page(f"Simulation: {name}", sections, advice.verdict(), subtitle, runs)


def _outcome(run: Run) -> Outcome:
    return Outcome(run["title"], None, {"all": Scores(**run["scores"])}, run)


def _field(key: str) -> Field:
    return _COLUMNS[key], lambda outcome: outcome.run[key]


def _notes(scenario: Scenario) -> list[str]:
    notes = ["The stream is simulated. It shows which way an effect goes; how far it goes on your log may differ."]
    if scenario.warm_up:
        notes.append(
            f"So that none starts untrained, all learners take in the first {scenario.warm_up:,} examples as they come."
        )
    if scenario.warm_up >= scenario.rows:
        notes.append("This run ends there, before they fall behind. Give more --rows.")
    return notes
