"""Raw rows to a `Batch`.

A call goes through these steps:

    rows -> columns (parsing/columns.py) -> texts and numbers (parsing/values.py)
         -> hashes (fids/hashing.py, buckets/) -> crosses (fids/crosses.py) -> FIDs (fids/jagged.py)
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from ..common.arrays import Float32Array, Float64Array, Int32Array, Int64Array, UInt64Array
from ..common.errors import CellError, InputError, LimitError, quote
from .batch import Batch
from .buckets import Buckets, Edges, Tree
from .buckets.edges import unfitted_error
from .fids.crosses import cross
from .fids.hashing import Texts, hash_column, hash_columns
from .fids.jagged import Jagged, join_rows, join_slots, matrix_to_fids
from .fids.semantic_codes import companion_codes, content_codes
from .parsing import ids, outcomes, scalars, values
from .parsing.columns import Column, ColumnPicker, texts_by_row
from .spec.features import Feature
from .spec.spec import Spec
from .tally import Admit, FidTally

Outcomes = Literal["optional", "required", "ignored"]

_BLOCK_ROWS = 1024
_ABSENT = (None,)  # the column of a key that no row has: one missing value, which all rows share


class Featurizer:
    """Turns raw rows into FIDs, as a spec says. It keeps nothing between calls, so threads may share one.

    `slots` picks some of the spec's slots. `outcomes` says whether the label, weight, time and group columns are
    read if present, required, or ignored. A text of more than `longest_value` characters is refused.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        slots: Iterable[str] | None = None,
        outcomes: Outcomes = "optional",
        longest_value: int | None = None,
    ) -> None:
        self.spec = spec
        self.features = spec.pick(slots)
        self._longest_value = longest_value
        self._slot_ids = np.array([feature.id for feature in self.features])
        self._crosses = [feature for feature in self.features if feature.cross]
        self._with_codes = [feature for feature in self.features if feature.companions or feature.content]

        # The slots that are read from columns. They include parts and companions that are not in the batch.
        inputs = spec.pick(name for feature in self.features for name in feature.inputs)
        self._slots_made = len(inputs) + len(self._crosses)
        self._texts = [feature for feature in inputs if feature.type != "number"]
        self._plain = [feature for feature in self._texts if feature.is_plain_text]
        self._other_texts = [feature for feature in self._texts if not feature.is_plain_text]
        self._has_plain_ids = any(feature.type == "id" for feature in self._plain)
        self._all_plain = tuple(self._plain) == self.features and not self._with_codes
        self._numbers = [feature for feature in inputs if feature.type == "number" or feature.dense]
        self._number_slots = tuple(feature.name for feature in self._numbers)
        self._numbers_by_encoder = _positions_by_encoder(self._numbers)

        outcome_columns = {"weights": spec.weight, "times": spec.time, "groups": spec.group}
        self._targets = spec.targets
        if outcomes == "ignored":
            outcome_columns = {}
            self._targets = ()
        self._outcome_columns = {field: column for field, column in outcome_columns.items() if column}
        self._outcomes_required = outcomes == "required"

        wanted = [feature.column for feature in inputs if feature.column]
        wanted += [feature.content for feature in self._with_codes if feature.content]
        wanted += [target.column for target in self._targets]
        wanted += self._outcome_columns.values()
        self._pick_all = ColumnPicker(wanted, spec.known_columns)
        self._plain_columns = [feature.column or "" for feature in self._plain]
        for column in self._plain_columns:
            wanted.remove(column)
        self._pick_all_but_plain = ColumnPicker(wanted, spec.known_columns, self._plain_columns)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that this featurizer reads."""
        return self._pick_all.wanted

    def __call__(
        self, rows: Any, *, context: Mapping[str, Any] | None = None, held_out: int = 0, admit: Admit | None = None
    ) -> Batch:
        """Featurize a list of dicts, a dict of columns, or a pandas, polars or Arrow table.

        `context` holds the values that all rows share. A column that is absent is missing in every row.

        `held_out` is the number of leading rows whose labels were used to fit `tree` encoders. Those slots are
        treated as missing in them, so that the labels do not leak.

        `admit` can refuse a batch that is too large, by raising. It is called with the running total of FIDs each
        time that this grows, before their memory is allocated. The last total is at least `len(batch.fids)`. It is
        more where the work is more: a slot counts at least once per row, a slot that is read only for a cross or as
        a companion counts too, and dictionary-encoded Arrow counts once per value or per 64 bytes of text.
        """
        tally = FidTally(admit)
        columns, count, plain_by_row = self._read_columns(rows, context, tally, admit is not None)
        numbers = values.all_numbers(self._numbers, columns, count)

        codes = None
        try:
            plain = self._hash_plain_texts(columns, count, plain_by_row)
            if plain is not None and self._all_plain:
                fids, lengths = matrix_to_fids(self._slot_ids, plain)
            else:
                slots = self._hash_texts(columns, count, plain, tally) | self._hash_numbers(numbers, held_out)
                for feature in self._crosses:
                    slots[feature.name] = cross(feature, [slots[part] for part in feature.cross], count, tally)
                fids, lengths = join_slots(self._slot_ids, [slots[name] for name in self.features.names], count)
                if self._with_codes:
                    codes = self._semantic_codes(columns, slots, lengths)
        except UnicodeEncodeError as error:
            raise InputError(f"{quote(error.object)} is not valid Unicode, so it has no UTF-8 form.") from None
        read_outcomes = self._read_outcomes(columns, count)
        return Batch(self.features, fids, lengths, self._number_slots, numbers.T, codes=codes, **read_outcomes)

    def _read_columns(
        self, rows: Any, context: Mapping[str, Any] | None, tally: FidTally, measure_arrow: bool
    ) -> tuple[dict[str, Column], int, Texts | None]:
        """Return every wanted column, and the number of rows. A column that all rows share has one cell.

        Lists of dicts have a short cut: the plain text slots are taken out row by row, and returned third.
        """
        is_list = isinstance(rows, list | tuple)
        if is_list:
            tally.add(len(rows) * self._slots_made)
        plain_by_row = None if context else texts_by_row(rows, self._plain_columns)
        if plain_by_row is not None and self._has_plain_ids and ids.any_float(plain_by_row):
            plain_by_row = None
        pick = self._pick_all if plain_by_row is None else self._pick_all_but_plain
        own, count = pick(rows, tally if measure_arrow else None)
        if not is_list:
            tally.add(count * self._slots_made)

        shared = self._pick_all([context]).by_name if context else {}
        in_both = shared.keys() & own.keys()
        if in_both:
            raise InputError(f"Column {quote(min(in_both))} is in both the rows and the context. Give it in one.")
        return dict.fromkeys(self.columns, _ABSENT) | shared | own, count, plain_by_row

    def _hash_plain_texts(self, columns: dict[str, Column], count: int, by_row: Texts | None) -> UInt64Array | None:
        """Hash all the plain text slots in one call, as (slots, rows). Return None if some cell needs a rule."""
        if by_row is not None:
            self._refuse_long_values(by_row)
            return np.ascontiguousarray(hash_column(by_row).reshape(count, len(self._plain)).T)
        texts = scalars.join_text_columns([columns[name] for name in self._plain_columns], count)
        if texts is None or (self._has_plain_ids and ids.any_float(texts)):
            return None
        self._refuse_long_values(texts)
        return hash_column(texts).reshape(len(self._plain), count)

    def _hash_texts(
        self, columns: dict[str, Column], count: int, plain: UInt64Array | None, tally: FidTally
    ) -> dict[str, Jagged]:
        """Return the hashes of every text, int and bool slot. `plain` holds those that are hashed already."""
        slots = {}
        features = self._texts
        if plain is not None:
            slots = {feature.name: Jagged(hashes, None) for feature, hashes in zip(self._plain, plain, strict=True)}
            features = self._other_texts
        if count > _BLOCK_ROWS:
            with_lists = [feature for feature in features if _holds_python_lists(columns[feature.column or ""], count)]
            slots |= self._hash_in_blocks(with_lists, columns, count, tally)
            features = [feature for feature in features if feature.name not in slots]
        return slots | self._hash_slots(features, columns, count, tally)

    def _hash_in_blocks(
        self, features: list[Feature], columns: dict[str, Column], count: int, tally: FidTally
    ) -> dict[str, Jagged]:
        """Do as `_hash_slots`, a block of rows at a time.

        The lists of one row lie together in memory. Reading one whole column after another would fetch all of that
        memory for each column, which takes several times as long as the hashing.
        """
        if len(features) < 2:
            return {}
        names = [feature.column or "" for feature in features]
        blocks = []
        for start in range(0, count, _BLOCK_ROWS):
            block = {name: columns[name][start : start + _BLOCK_ROWS] for name in names}
            try:
                blocks.append(self._hash_slots(features, block, min(_BLOCK_ROWS, count - start), tally))
            except CellError as error:
                raise CellError(start + error.row, error.column, error.problem) from None
        return {feature.name: join_rows([block[feature.name] for block in blocks]) for feature in features}

    def _hash_slots(
        self, features: list[Feature], columns: dict[str, Column], count: int, tally: FidTally
    ) -> dict[str, Jagged]:
        slots = {}
        texts_by_slot = []
        lengths_by_slot = []
        for feature in features:
            column = columns[feature.column or ""]
            texts, lengths = values.texts(feature, column, partial(_count_list, tally, count, len(column)))
            self._refuse_long_values(texts)
            texts_by_slot.append(texts)
            lengths_by_slot.append(lengths)
        for feature, hashes, lengths in zip(features, hash_columns(texts_by_slot), lengths_by_slot, strict=True):
            slots[feature.name] = Jagged(hashes, lengths)
        return slots

    def _refuse_long_values(self, texts: Texts) -> None:
        longest = self._longest_value
        if longest is None:
            return
        # The total size is quick to find, and usually settles it.
        if isinstance(texts, pl.Series):
            too_long = texts.estimated_size() > longest and (texts.str.len_chars() > longest).any()
        else:
            too_long = len("".join(texts)) > longest and max(map(len, texts)) > longest
        if too_long:
            raise LimitError(f"A value is longer than {longest:,} characters.")

    def _hash_numbers(self, numbers: Float64Array, held_out: int) -> dict[str, Jagged]:
        """Return the hashes of the number slots' buckets. Infinities in `numbers` are clipped in place."""
        slots = {}
        if self._numbers:
            np.clip(numbers, -sys.float_info.max, sys.float_info.max, out=numbers)
        for encoder, positions in self._numbers_by_encoder.items():
            picked = numbers[positions]
            if isinstance(encoder, Tree):
                picked[:, :held_out] = np.nan
            for position, hashes in zip(positions, encoder.hashes(picked.ravel()).reshape(picked.shape), strict=True):
                slots[self._number_slots[position]] = Jagged(hashes, None)
        return slots

    def _semantic_codes(self, columns: dict[str, Column], slots: dict[str, Jagged], lengths: Int32Array) -> Int64Array:
        """Return a code for each FID: that of its row, or 0 in a slot that has no codes."""
        codes = np.zeros(lengths.shape, np.int64)
        for feature in self._with_codes:
            position = self.features.index(feature)
            if feature.content:
                codes[position] = content_codes(columns[feature.content], feature.content)
            else:
                codes[position] = companion_codes([slots[name] for name in feature.companions], lengths.shape[1])
        return np.repeat(codes.ravel(), lengths.ravel())

    def _read_outcomes(self, columns: dict[str, Column], count: int) -> dict[str, Any]:
        """Return the batch's labels, weights, times and groups, by the names of its fields."""
        fields = {}
        must_read = self._outcomes_required and count > 0
        if any(must_read or columns[target.column] is not _ABSENT for target in self._targets):
            fields["labels"] = self._read_labels(columns, count)
        for field, name in self._outcome_columns.items():
            if columns[name] is not _ABSENT or must_read:
                fields[field] = np.resize(self._read_outcome(field, columns[name], name), count)
        return fields

    def _read_labels(self, columns: dict[str, Column], count: int) -> Float32Array:
        """Return (rows,) for one task, and (rows, tasks) for several. Only several tasks may have missing labels."""
        cells = [columns[target.column] for target in self._targets]
        may_be_missing = len(cells) > 1 and any(column is not _ABSENT for column in cells)
        by_task = [
            np.resize(outcomes.task_labels(column, target, self.spec.decimal, may_be_missing), count)
            for column, target in zip(cells, self._targets, strict=True)
        ]
        return by_task[0] if len(by_task) == 1 else np.stack(by_task, axis=1)

    def _read_outcome(self, field: str, column: Column, name: str) -> Any:
        match field:
            case "weights":
                return outcomes.weights(column, name, self.spec.decimal)
            case "times":
                return outcomes.times(column, name, self.spec.time_format)
            case _:
                return outcomes.groups(column, name)


def _positions_by_encoder(features: list[Feature]) -> dict[Buckets, list[int]]:
    """Group the slots that have equal encoders, so that each group is bucketed in one call."""
    positions = defaultdict(list)
    for position, feature in enumerate(features):
        if isinstance(feature.encoder, Edges) and feature.encoder.edges is None:
            raise unfitted_error(feature.name)
        if feature.encoder is not None:
            positions[feature.encoder].append(position)
    return positions


def _holds_python_lists(column: Column, rows: int) -> bool:
    """Judge by the first cells. A wrong answer costs only time."""
    return type(column) is list and len(column) == rows and list in map(type, column[:16])


def _count_list(tally: FidTally, rows: int, cells: int, texts: int) -> None:
    """Add a list slot's FIDs, less the one for each row that the tally holds already. One cell stands for all rows."""
    fids = texts if cells == rows else texts * rows
    tally.add(max(fids - rows, 0))
