"""Raw rows to a `Batch`."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import polars as pl

from ..common.arrays import Float64Array, UInt64Array
from ..common.errors import InputError, LimitError, SpecError, quote
from .batch import Batch
from .buckets import Buckets, Edges, Tree
from .buckets.edges import unfitted
from .fids.crosses import Jagged, cross
from .fids.hashing import Texts, hash_column, hash_texts, to_fids
from .fids.semantic_codes import companion_codes, content_codes
from .parsing import outcomes, values
from .parsing.columns import Column, ColumnPicker, texts_by_row
from .spec.spec import Spec

MAX_FIDS = 2**26

Outcomes = Literal["optional", "required", "ignored"]


class Featurizer:
    """Turns raw rows into FIDs, by a spec. It keeps no state, and threads may share one.

    `slots` picks some of the spec's slots. `outcomes` is about the label, weight, time and group columns.
    A text of more than `longest_value` characters is refused.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        slots: Iterable[str] | None = None,
        outcomes: Outcomes = "optional",
        longest_value: int | None = None,
    ) -> None:
        self.spec, self._longest_value = spec, longest_value
        self.features = spec.pick(slots)
        self._slot_ids = np.array([feature.id for feature in self.features])
        self._crosses = [feature for feature in self.features if feature.cross]
        read = spec.pick(
            name for feature in self.features for name in (*(feature.cross or [feature.name]), *feature.companions)
        )
        self._coded = [feature for feature in self.features if feature.companions or feature.content]
        self._texts = [feature for feature in read if feature.type != "number"]
        self._plain = [
            each
            for each in self._texts
            if each.type == "text" and each.pooling != "none" and not (each.split or each.missing)
        ]
        self._not_plain = [feature for feature in self._texts if feature not in self._plain]
        self._only_plain = tuple(self._plain) == self.features and not self._coded
        self._numbers = [feature for feature in read if feature.type == "number" or feature.dense]
        self._by_encoder: dict[Buckets, list[int]] = defaultdict(list)
        for position, feature in enumerate(self._numbers):
            if isinstance(feature.encoder, Edges) and feature.encoder.edges is None:
                raise SpecError(unfitted(feature.name))
            if feature.encoder is not None:
                self._by_encoder[feature.encoder].append(position)

        special = {"labels": spec.label, "weights": spec.weight, "times": spec.time, "groups": spec.group}
        self._outcomes = {field: column for field, column in special.items() if column and outcomes != "ignored"}
        self._required = outcomes == "required"
        known = [*special.values(), *(slot.column or name for name, slot in spec.slots.items())]
        known += [slot.content for slot in spec.slots.values()]
        wanted = [
            *(feature.column for feature in read),
            *(each.content for each in self._coded),
            *self._outcomes.values(),
        ]
        self._pick = ColumnPicker(filter(None, wanted), filter(None, known))
        self._plain_columns = [feature.column or "" for feature in self._plain]
        for column in self._plain_columns:
            wanted.remove(column)
        self._pick_others = ColumnPicker(filter(None, wanted), filter(None, known), self._plain_columns)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that this featurizer reads."""
        return self._pick.wanted

    def __call__(self, rows: Any, *, context: Mapping[str, Any] | None = None, held_out: int = 0) -> Batch:
        """Featurize a list of dicts, a dict of columns, or a pandas, polars or Arrow table.

        `context` holds the values that all rows have in common. An absent column is missing in every row.
        In the first `held_out` rows, `tree` slots are missing: for rows whose labels placed the tree's edges.
        """
        by_row = None if context else texts_by_row(rows, self._plain_columns)
        columns, count = (self._pick if by_row is None else self._pick_others)(rows)
        common = self._pick([context]).by_name if context else {}
        if both := common.keys() & columns.keys():
            raise InputError(f"Column {quote(min(both))} is in both the rows and the context. Give it in one.")
        absent = [None]
        sources = dict.fromkeys(self.columns, absent) | common | columns

        numbers = np.empty((len(self._numbers), count))
        for position, feature in enumerate(self._numbers):
            numbers[position] = values.slot_numbers(feature, sources[feature.column or ""])
        lengths, jagged = np.ones((len(self.features), count), np.int32), {}
        try:
            plain = self._hash_plain(sources, count, by_row)
            if plain is None or not self._only_plain:
                jagged = self._hash_texts(sources, count, plain) | self._hash_numbers(numbers, held_out)
        except UnicodeEncodeError as error:
            raise InputError(f"{quote(error.object)} is not valid Unicode, so it has no UTF-8 form.") from None
        for feature in self._crosses:
            jagged[feature.name] = cross(feature, [jagged[part] for part in feature.cross], count)

        runs = [jagged[feature.name] for feature in self.features] if jagged else []
        for position, run in enumerate(runs):
            if run.lengths is not None:
                lengths[position] = run.lengths
        hashes = plain if plain is not None and not runs else np.concatenate([run.hashes for run in runs])
        even = all(run.lengths is None for run in runs)
        fids = to_fids(self._slot_ids, hashes, None if even else [len(run.hashes) for run in runs])
        happened = {
            field: np.resize(self._outcome(field, sources[column], column), count)
            for field, column in self._outcomes.items()
            if sources[column] is not absent or (self._required and count)
        }
        if self._coded:
            codes = np.zeros(lengths.shape, np.int64)
            for feature in self._coded:
                codes[self.features.index(feature)] = (
                    content_codes(sources[feature.content], feature.content)
                    if feature.content
                    else companion_codes([jagged[name] for name in feature.companions], count)
                )
            happened["codes"] = np.repeat(codes.ravel(), lengths.ravel())
        return Batch(self.features, fids, lengths, tuple(each.name for each in self._numbers), numbers.T, **happened)

    def _hash_plain(self, sources: dict[str, Column], count: int, by_row: Texts | None) -> UInt64Array | None:
        """Hash the slots of single texts all at once, unless a cell needs the rules."""
        _check_count(count * len(self._plain))
        if by_row is not None:
            self._check_lengths(by_row)
            return hash_column(by_row).reshape(count, len(self._plain)).T.ravel()
        texts = values.as_they_stand([sources[name] for name in self._plain_columns], count) if self._plain else None
        if texts is not None:
            self._check_lengths(texts)
            return hash_column(texts)
        return None

    def _hash_texts(self, sources: dict[str, Column], count: int, plain: UInt64Array | None) -> dict[str, Jagged]:
        features, jagged = self._texts if plain is None else self._not_plain, {}
        if plain is not None:
            by_slot = plain.reshape(len(self._plain), count)
            jagged = {feature.name: Jagged(own, None) for feature, own in zip(self._plain, by_slot, strict=True)}
        read = [values.texts(feature, sources[feature.column or ""]) for feature in features]
        # A value of the context, or an absent one, is hashed once for all rows.
        repeats = [count if len(sources[feature.column or ""]) != count else 1 for feature in features]
        _check_count(sum(len(texts) * times for (texts, _), times in zip(read, repeats, strict=True)))
        for texts, _ in read:
            self._check_lengths(texts)
        hashed = hash_texts([texts for texts, _ in read])
        for feature, hashes, (_, lengths), times in zip(features, hashed, read, repeats, strict=True):
            if times != 1:
                hashes, lengths = np.tile(hashes, times), None if lengths is None else np.tile(lengths, times)
            jagged[feature.name] = Jagged(hashes, lengths)
        return jagged

    def _check_lengths(self, texts: Texts) -> None:
        if (most := self._longest_value) is not None:
            if isinstance(texts, pl.Series):
                too_long = texts.estimated_size() > most and (texts.str.len_chars() > most).any()
            else:
                too_long = len("".join(texts)) > most and max(map(len, texts)) > most
            if too_long:
                raise LimitError(f"A value is longer than {most:,} characters.")

    def _hash_numbers(self, numbers: Float64Array, held_out: int) -> dict[str, Jagged]:
        jagged = {}
        if self._numbers:
            np.clip(numbers, -sys.float_info.max, sys.float_info.max, out=numbers)
        for encoder, positions in self._by_encoder.items():
            picked = numbers[positions]
            if isinstance(encoder, Tree):
                picked[:, :held_out] = np.nan
            hashed = encoder.hashes(picked.ravel()).reshape(len(positions), -1 if numbers.size else 0)
            for position, hashes in zip(positions, hashed, strict=True):
                jagged[self._numbers[position].name] = Jagged(hashes, None)
        return jagged

    def _outcome(self, field: str, cells: Column, column: str) -> Any:
        match field:
            case "labels":
                return outcomes.labels(cells, column)
            case "weights":
                return outcomes.weights(cells, column, self.spec.decimal)
            case "times":
                return outcomes.times(cells, column, self.spec.time_format)
        return outcomes.groups(cells, column)


def _check_count(fids: int) -> None:
    if fids > MAX_FIDS:
        raise LimitError(f"These rows have more than {MAX_FIDS:,} values. Give fewer at a time.")
