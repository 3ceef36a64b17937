import pytest

from fidstore.featurizer import InputError, Spec, Target
from fidstore.featurizer.inference.infer import DoubtfulSpec, infer_spec
from fidstore.featurizer.inference.roles import Roles

from .logs import as_sample, infer

LOG = {
    "user": ["a", "b", "c", "d", "e"] * 4,
    "y": ["yes", "no", "no", ""] * 5,
    "rating": [1, 3, 4, 5] * 5,
    "event": ["view", "buy", "cart", "view"] * 5,
    "price, net": [0, 1] * 10,
}
LIKED = Target("rating", "rating", positive=">=4")


@pytest.mark.parametrize(
    ("label", "options", "targets"),
    [
        ("y, rating", {}, [Target("y", "y"), Target("rating", "rating", "mse")]),
        ("rating", {"loss": ["mse"]}, [Target("rating", "rating", "mse")]),
        ("rating", {"positive": [">= 4"]}, [LIKED]),
        ("y,rating", {"positive": [">=4"]}, [Target("y", "y"), LIKED]),
        (
            "rating,event",
            {"positive": ["rating:>=4", "event:buy,cart"]},
            [LIKED, Target("event", "event", positive=("buy", "cart"))],
        ),
        ("price, net", {}, [Target("price, net", "price, net")]),
        ('y,"price, net"', {"loss": ["price, net:mse"]}, [Target("y", "y"), Target("price, net", "price, net", "mse")]),
    ],
)
def test_options_give_the_tasks_and_agree_with_them_later(label, options, targets):
    spec = infer(LOG, label, **options)
    assert list(spec.targets) == targets
    assert Roles(label, **options).applied_to(spec) == Roles().applied_to(spec) == spec


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("rating", {}, '"3" is not a label.* --positive.* --loss mse'),
        ("y,event", {}, '"view" is not a label.* --positive'),
        ("event", {"positive": [">=4"]}, '"view" is not a number'),
        ("rating,event", {"positive": [">=4"]}, "Say which label --positive is for"),
        ("event", {"positive": ["buy", "cart"]}, "given twice"),
        ("event", {"positive": ["byu"]}, 'matches none .* "view", "buy", "cart"'),
        ("rating", {"loss": ["mae"]}, "loss: .*mse"),
        ("y,y", {}, "each column once"),
        ("y", {"ignore": ["user"], "keep": ["user"]}, "another option names it too"),
    ],
)
def test_options_that_do_not_fit_the_sample_are_refused(label, options, message):
    with pytest.raises(ValueError, match=message):
        infer(LOG, label, **options)


def test_one_number_above_one_makes_a_count_of_a_second_label():
    spec = infer({"x": ["a"] * 99, "y": [0, 1, 0] * 33, "n": [0] * 97 + [1, 2]}, "y,n")
    assert [target.loss for target in spec.targets] == ["bce", "mse"]


def test_stream_may_start_without_a_positive():
    arguments = (as_sample(LOG), Roles("event", positive=["refund"]), "test")
    assert "WARNING: --positive matches none" in infer_spec(*arguments, is_live=True)
    with pytest.raises(DoubtfulSpec):
        infer_spec(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "rating,y"}, 'has label "y,rating"'),
        ({"label": "y"}, 'has label "y,rating"'),
        ({"positive": [">=3"]}, 'has positive = ">=4" for "rating"'),
        ({"positive": ["y:yes"]}, 'has no positive for "y"'),
        ({"loss": ["rating:mse"]}, 'has loss = "bce"'),
        ({"keep": ["event"]}, 'does not read the column "event"'),
        ({"ignore": ["user"]}, 'reads the column "user"'),
    ],
)
def test_option_that_contradicts_a_spec_is_refused(options, message):
    spec = infer(LOG, "y,rating", positive=[">=4"], ignore=["event"])
    with pytest.raises(InputError, match=message):
        Roles(**options).applied_to(spec)


def test_options_add_a_task_and_a_separator_to_a_spec_without_them():
    spec = Roles("rating", positive=[">=4"], separator="tab").applied_to(Spec.for_columns(["user"]))
    assert (spec.targets, spec.separator) == ((LIKED,), "\t")
