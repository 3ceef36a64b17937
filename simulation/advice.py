"""The pick among outcomes, with its rule and its reason in words."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from ..common.display import shown
from ..common.page import Verdict
from ..ctr.training.verdict import judge
from . import picking
from .outcome import Outcome
from .picking import TOLERANCE, Candidate


class Rule(Enum):
    LOWEST_LOSS = "the lowest {loss}"
    SMALLEST = "the fewest peak bytes among those whose {loss} is within {tolerance} of the lowest"
    SMALLEST_BUDGET = "the best mode of the smallest budget at which {loss} is within {tolerance} of the lowest"


class Advice:
    """Owns the outcomes of one question, and the pick among them.

    `references` names the outcomes that are shown for comparison, but cannot be picked.
    """

    def __init__(self, outcomes: Sequence[Outcome], rule: Rule, references: Sequence[str] = ()) -> None:
        self.outcomes = list(outcomes)
        self.rule = rule
        self.references = references
        self._by_name = {outcome.name: outcome for outcome in outcomes}
        self._candidates = [self._candidate(outcome) for outcome in outcomes if outcome.name not in references]
        self._lowest = picking.lowest_loss(self._candidates)
        self._pick = self._lowest if rule is Rule.LOWEST_LOSS else picking.smallest_good_enough(self._candidates)
        self.pick = self._by_name[self._pick.title]
        self.is_binary = self.pick.scores["all"].log_loss is not None
        self.loss_name = "log-loss" if self.is_binary else "RMSE"

    def _candidate(self, outcome: Outcome) -> Candidate:
        size = outcome.budget if self.rule is Rule.SMALLEST_BUDGET else None
        return Candidate(outcome.name, outcome.loss, size or outcome.peak_bytes)

    def by_budget(self) -> dict[int, Outcome]:
        """Return the pick for each budget that was tried; or, if none was, for each size at which the pick changes."""
        if self.rule is Rule.LOWEST_LOSS:
            return {}
        return {
            budget: self._by_name[best.title]
            for budget, best in picking.best_by_budget(self._candidates).items()
            if self.rule is Rule.SMALLEST_BUDGET or best.size == budget
        }

    def above_lowest(self, outcome: Outcome) -> str:
        """Return how far an outcome's loss lies above the lowest of any candidate."""
        return f"{outcome.loss / self._lowest.loss - 1:+.2%}" if self._lowest.loss else "-"

    def rule_text(self) -> str:
        return self.rule.value.format(loss=self.loss_name, tolerance=f"{TOLERANCE:.1%}")

    def as_json(self) -> dict[str, Any]:
        by_budget = [{"budget": budget, "run": outcome.name} for budget, outcome in self.by_budget().items()]
        return {"rule": self.rule_text(), "reason": self.reason(), "by_budget": by_budget}

    def verdict(self) -> Verdict:
        pick = self.pick
        setting = f"{pick.title}, with budget = {pick.budget}" if self.rule is Rule.SMALLEST_BUDGET else pick.title
        reason = f"Rule: {self.rule_text()}. {self.reason()}"
        if references := [outcome for outcome in self.outcomes if outcome.name in self.references]:
            best = min(references, key=lambda outcome: outcome.loss)
            reason += f" The pick's {self.loss_name} is {against(pick.loss, best.loss)} the reference's ({best.name})."
        if judge(pick.scores["all"]).level in ("good", "warning"):
            return Verdict(f"Recommended: {setting}.", reason, "good")
        doubt = "But it has not been shown to beat a constant prediction, so these differences may be chance."
        return Verdict(f"Recommended: {setting}.", f"{reason} {doubt}", "warning")

    def reason(self) -> str:
        pick = self._pick
        lowest = self._lowest
        others = [each for each in self._candidates if each is not pick]
        if not others:
            return f"It is the only candidate, and its {self.loss_name} is {shown(pick.loss)}."
        if pick is lowest:
            own = f"Its {self.loss_name}, {shown(pick.loss)}, is the lowest."
        else:
            own = (
                f"Its {self.loss_name}, {shown(pick.loss)}, is {against(pick.loss, lowest.loss)} the lowest "
                f"({lowest.title}), and it needs {pick.size / lowest.size:.1%} of that one's bytes."
            )
        smaller = [each for each in others if each.size < pick.size]
        if self.rule is not Rule.LOWEST_LOSS and smaller:
            rival = picking.lowest_loss(smaller)
            return f"{own} The best smaller one ({rival.title}) is {against(rival.loss, lowest.loss)} the lowest."
        if pick is not lowest:
            return f"{own} No candidate is smaller."
        rival = picking.lowest_loss(others)
        tie = " That is as good as a tie." if rival.loss <= pick.loss * (1 + TOLERANCE) else ""
        return f"{own} The next ({rival.title}) is {against(rival.loss, pick.loss)} it.{tie}"


def against(loss: float, other: float) -> str:
    """Say where one loss lies from another.

    >>> [against(0.51, 0.5), against(0.45, 0.5), against(0.5, 0.5)]
    ['2.00% above', '10.00% below', 'level with']
    """
    if not other:
        return "above" if loss else "level with"
    gap = round(loss / other - 1, 4)
    if not gap:
        return "level with"
    return f"{abs(gap):.2%} {'above' if gap > 0 else 'below'}"
