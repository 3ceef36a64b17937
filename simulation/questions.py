"""The questions that `fidstore compare` answers: the variants that each one tries, and the rule that picks one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..common.errors import SpecError
from ..featurizer import InputError, Spec
from ..featurizer.buckets import ENCODERS
from ..store import open_store
from ..store.modes import MODES
from . import variants
from .advice import Advice, Rule
from .comparison import Comparison


class Variant(NamedTuple):
    """A reference is learned and shown for comparison, but cannot be picked."""

    title: str
    spec: Spec
    is_reference: bool = False


class Question(NamedTuple):
    """`notes` tell the reader what was left out, and what the variants change beyond their titles."""

    variants: list[Variant]
    rule: Rule
    notes: list[str]


def which_mode(spec: Spec, kinds: Sequence[str], budgets: Sequence[int], *, budgets_are_given: bool) -> Question:
    """Try each mode at each budget, beside the full table. With no `kinds`, try all that the spec allows.

    What does not fit is refused before anything is learned, if it was asked for. Otherwise a note says that it was
    left out, so that the defaults work on a log of any size.
    """
    notes = []
    chosen = [kind for kind in dict.fromkeys(kinds or MODES) if kind != "full"]
    if not kinds and not any(feature.companions or feature.content for feature in spec.features):
        chosen.remove("semantic")
        notes.append("The mode semantic was left out, because no slot has companions. Give --companions SLOT=A,B.")
    capped = []
    for budget in dict.fromkeys(budgets):
        refusals = {}
        for kind in chosen:
            variant = Variant(kind, variants.compressed(spec, kind, budget))
            try:
                open_store("memory://", variant.spec).close()
                capped.append(variant)
            except SpecError as error:
                refusals[kind] = error
        if not refusals:
            continue
        first = next(iter(refusals.values()))
        if kinds or (budgets_are_given and len(refusals) == len(chosen)):
            raise first
        notes.append(f"Left out at a budget of {budget:,} bytes: {', '.join(refusals)}. The first says: {first}")

    full = [Variant("full", variants.full_table(spec), is_reference=bool(capped))]
    if spec.counted:
        full.insert(0, Variant("full with counts", variants.full_table(spec, counts=True), is_reference=bool(capped)))
    if not capped:
        return Question(full, Rule.SMALLEST, notes)
    notes.append(
        "The pick is among the modes that hold a budget, however many IDs come. They keep no counts and have no "
        "min_count, so leave both out of the spec. If a full table scores better and you can afford it, keep that."
    )
    return Question([*full, *capped], Rule.SMALLEST_BUDGET, notes)


def which_encoder(spec: Spec, kinds: Sequence[str]) -> Question:
    if not kinds:
        raise InputError("Name the encoders to compare, or all.")
    full = variants.full_table(spec, counts=spec.counted)
    chosen = ENCODERS if list(kinds) == ["all"] else dict.fromkeys(kinds)
    note = "Each run has its one encoder for every number, and a full float32 table whatever the spec's mode."
    return Question([Variant(kind, variants.with_encoder(full, kind)) for kind in chosen], Rule.LOWEST_LOSS, [note])


def what_to_forget(spec: Spec, ttls: Sequence[str], min_counts: Sequence[str]) -> Question:
    if not ttls and not min_counts:
        raise InputError("Name the ttls or the min-counts to compare.")
    tried = variants.forgetting(spec, list(dict.fromkeys(ttls)), list(dict.fromkeys(min_counts)))
    notes = ["Each run has its setting in every slot."]
    if ttls:
        notes.append("A ttl that is longer than the log forgets nothing here, so it scores and costs as never does.")
    return Question([Variant(title, variant) for title, variant in tried], Rule.SMALLEST, notes)


def answer(question: Question, comparison: Comparison, starting: Callable[[str], object] = str) -> Advice:
    """Learn the log with each variant, and pick one. `starting` is called with a title before each."""
    outcomes = []
    references = []
    for number, variant in enumerate(question.variants, start=1):
        starting(f"{number} of {len(question.variants)}: {variant.title}")
        outcomes.append(comparison.run(variant.title, variant.spec))
        if variant.is_reference:
            references.append(outcomes[-1].name)
    return Advice(outcomes, question.rule, references)
