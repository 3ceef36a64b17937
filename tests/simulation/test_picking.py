import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidstore.simulation.picking import TOLERANCE, Candidate, best_by_budget, lowest_loss, smallest_good_enough

# Losses lie close together, so that the tolerance matters in most cases.
CANDIDATE = st.builds(Candidate, st.uuids().map(str), st.floats(0.5, 0.505), st.integers(1, 20))
CANDIDATES = st.lists(CANDIDATE, min_size=1, max_size=8)
RULES = pytest.mark.parametrize("rule", [lowest_loss, smallest_good_enough])


@RULES
@given(CANDIDATES, st.floats(1e-9, 1), st.integers(1, 20), st.integers(0, 8))
def test_candidate_past_the_tolerance_never_changes_the_pick(rule, candidates, extra_loss, size, place):
    worse = Candidate("worse", lowest_loss(candidates).loss * (1 + TOLERANCE) + extra_loss, size)
    assert rule([*candidates[:place], worse, *candidates[place:]]) == rule(candidates)


@RULES
@given(CANDIDATES, st.data(), st.floats(1e-9, 0.01), st.integers(0, 20))
def test_candidate_that_another_beats_in_loss_and_size_changes_no_pick(rule, candidates, data, extra_loss, extra_size):
    better = data.draw(st.sampled_from(candidates))
    more = [Candidate("worse", better.loss + extra_loss, better.size + extra_size), *candidates]
    assert rule(more) == rule(candidates)
    assert best_by_budget(candidates).items() <= best_by_budget(more).items()


@given(CANDIDATES)
def test_pick_is_also_the_best_for_its_own_budget(candidates):
    pick = smallest_good_enough(candidates)
    assert best_by_budget(candidates)[pick.size] == pick


def test_each_budget_gets_the_lowest_loss_that_fits():
    candidates = [Candidate("a", 0.6, 10), Candidate("b", 0.55, 10), Candidate("c", 0.57, 50), Candidate("d", 0.5, 90)]
    assert {size: best.title for size, best in best_by_budget(candidates).items()} == {10: "b", 50: "b", 90: "d"}
