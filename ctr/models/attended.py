"""Which sequences are histories of a candidate. This is apart from `din` so that it needs no torch."""

from ...common.errors import InputError
from ...featurizer import Spec
from ...featurizer.spec.features import Features
from .shape import Attended


def find_histories(spec: Spec, features: Features) -> tuple[Attended, ...]:
    """Pair each sequence with its candidate: the first slot that has the same embedding rows and is no sequence."""
    owners = [spec.slots[name].share or name for name in features.names]
    candidates: dict[str, int] = {}
    for position, owner in enumerate(owners):
        if position not in features.sequences:
            candidates.setdefault(owner, position)
    return tuple(Attended(each, candidates[owners[each]]) for each in features.sequences if owners[each] in candidates)


def require_history(histories: tuple[Attended, ...]) -> None:
    if not histories:
        raise InputError(
            'The model "din" needs a sequence that shares the embedding rows of the candidate, and these slots have '
            "none. In the spec, give the history's slot pooling = \"none\" and share = the name of the candidate's "
            "slot, and hide neither. Or choose another --model."
        )
