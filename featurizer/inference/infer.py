"""A commented spec for a file, from a sample of its first rows. The labels are used only to find other outcomes."""

import shlex
from dataclasses import replace
from os import PathLike
from typing import Any

import tomlkit

from ...common.errors import InputError, quote
from ..files import sample_rows
from . import spelling
from .guesses import Guess, guess_slots
from .leakage import SampledColumn, find_outcomes
from .roles import Roles
from .sample import SAMPLE_BYTES, SAMPLE_ROWS, Distinct, Sample, flattened, take_sample
from .tasks import SampledTask, infer_tasks, unmatched_positive

_UNIQUE = "WARNING: unique per row in the sample, so it may teach nothing. If no value comes again, --ignore it."


class DoubtfulSpec(InputError):
    """The user must decide something first. `spec_text` is the spec without the columns in doubt, as TOML."""

    def __init__(self, message: str, spec_text: str = "") -> None:
        super().__init__(message)
        self.spec_text = spec_text


def infer_file(path: str | PathLike[str], roles: Roles, name: str) -> str:
    """Return a spec for a file or a folder, as TOML. `name` is its namespace."""
    return infer_spec(sample_file(path, roles), roles, name)


def sample_file(path: str | PathLike[str], roles: Roles) -> Sample:
    """Return all columns of the first rows. A column that an option names and the file lacks is an error."""

    def sample_with(labels: list[str]) -> Sample:
        wanted = list(dict.fromkeys([*roles.not_features(labels), *roles.keep]))
        chunks = sample_rows(path, wanted, SAMPLE_ROWS, everything=True, dialect=roles.dialect)
        return take_sample(chunks, most_bytes=SAMPLE_BYTES)

    labels = roles.labels()
    try:
        return sample_with(labels)
    except InputError as error:
        if not roles.label or labels == [roles.label]:
            raise
        try:
            return sample_with([roles.label])  # the comma may be a part of one column's name
        except InputError:
            raise error from None


def infer_spec(sample: Sample, roles: Roles, name: str, *, is_live: bool = False) -> str:
    """Return a spec for a sample, as TOML, with a comment on each slot that gives the reason for it.

    Raise `DoubtfulSpec` if some columns look like outcomes, or if `positive` matches nothing in a file.
    """
    labels = roles.labels(sample)
    not_features = roles.not_features(labels)
    sample = flattened(sample, whole=not_features)
    for column in roles.keep:
        if column in not_features:
            raise InputError(f"--keep makes {quote(column)} a feature, but another option names it too. Give one.")
    features = {column: Distinct.of(cells) for column, cells in sample.items() if column not in not_features}
    spellings = _spellings(sample, features, labels, roles)
    decimal = spellings.get("decimal")
    tasks = infer_tasks(sample, roles, decimal)
    guesses = {column: guess_slots(column, each, decimal, column in roles.keep) for column, each in features.items()}
    columns = {
        column: SampledColumn.of(column, features[column], slots[0].holds_quantities, decimal)
        for column, slots in guesses.items()
        if not slots[0].left_out
    }
    if not columns:
        raise InputError("There are no rows, or no columns left to learn from.")
    for column in columns.values():
        if column.is_unique:
            guesses[column.name] = list(map(_with_warning, guesses[column.name]))
    outcomes = find_outcomes([column for column in columns.values() if column.name not in roles.keep], tasks)
    for column, reason in outcomes.items():
        guesses[column] = [Guess(f"it looks like an outcome, since {reason}.", left_out=True)]

    doubts = list(filter(None, (unmatched_positive(task, sample.get(task.column, [])) for task in tasks)))
    text = _as_toml(name, roles.named | spellings | roles.dialect.keys, tasks, guesses, doubts)
    if outcomes:
        raise DoubtfulSpec(_outcomes_message(outcomes), text)
    if doubts and not is_live:  # a stream's first rows may be too few to have a positive
        raise DoubtfulSpec(doubts[0], text)
    return text


def _spellings(sample: Sample, features: dict[str, Distinct], labels: list[str], roles: Roles) -> dict[str, str]:
    """Return the spec's `time_format` and `decimal`, where it needs them."""
    others = {column: Distinct.of(sample.get(column, [])) for column in (*labels, roles.weight) if column}
    decimal = roles.decimal or spelling.decimal_mark({name: each.values for name, each in (features | others).items()})
    time_format = roles.time_format
    if roles.time and not time_format:
        time_format = spelling.time_format(Distinct.of(sample.get(roles.time, [])).values, roles.time)
    return {key: value for key, value in {"time_format": time_format, "decimal": decimal}.items() if value}


def _with_warning(guess: Guess) -> Guess:
    """Warn of a slot that takes each cell as one ID."""
    return replace(guess, reason=_UNIQUE) if guess.keys in ({}, {"type": "id"}) else guess


def _as_toml(
    name: str, keys: dict[str, str], tasks: list[SampledTask], guesses: dict[str, list[Guess]], warnings: list[str]
) -> str:
    document = tomlkit.document()
    is_plain_label = len(tasks) == 1 and not tasks[0].table
    label = {"label": tasks[0].column} if is_plain_label else {}
    document.update({"name": name, **label, **keys, "dim": 8, "counts": True})
    for warning in warnings:
        document.add(tomlkit.comment(f"WARNING: {warning}"))
    for column, (guess, *_) in guesses.items():
        if guess.left_out:
            document.add(tomlkit.comment(f"{quote(column)} is left out: {guess.reason}"))
    if tasks and not is_plain_label:
        document["tasks"] = _task_tables(tasks)
    document["slots"] = _slot_tables(guesses)
    return tomlkit.dumps(document)


def _task_tables(tasks: list[SampledTask]) -> Any:
    tables = tomlkit.table(is_super_table=True)
    for task in tasks:
        tables[task.column] = tomlkit.table(is_super_table=False)
        tables[task.column].update(task.table)
    return tables


def _slot_tables(guesses: dict[str, list[Guess]]) -> Any:
    slots = tomlkit.table(is_super_table=True)
    names = set(guesses)
    kept = [(column, guess) for column, slots in guesses.items() for guess in slots if not guess.left_out]
    for slot_id, (column, guess) in enumerate(kept, start=1):
        table = tomlkit.table()
        table["id"] = slot_id
        name = column + guess.suffix
        if guess.suffix:
            table["column"] = column
            while name in names:
                name += "_"
            names.add(name)
        table.update(guess.keys)
        slots[name] = table.comment(guess.reason)
    return slots


def _outcomes_message(outcomes: dict[str, str]) -> str:
    listed = "".join(f"  {quote(column)}: {reason}\n" for column, reason in outcomes.items())
    names = shlex.quote(",".join(outcomes))
    return (
        f"{'This column looks like an outcome' if len(outcomes) == 1 else 'These columns look like outcomes'}, "
        f"which a model would learn from and then lack in service:\n{listed}"
        f"Leave out what is not known when an item is ranked, with --ignore {names}. "
        "Give --keep for any that is known by then. To predict one too, add it to --label."
    )
