"""The bodies of the HTTP calls. They check a request's outline and write the OpenAPI document.

The bulk of a request, its rows, FIDs and gradients, is checked once, by the featurizer and the store.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, SkipValidation, model_validator

from ..common.options import Options
from ..store import Explanation, Stats

Fid = Annotated[str, Field(pattern=r"^[0-9]{1,19}$", description="A decimal string, since FIDs pass 2^53.")]
Vector = list[float]
Counts = Annotated[
    list[list[float]] | list[list[list[float]]],
    Field(
        description="Shows, then clicks, each at every half-life. With several tasks, a list of those: one for each."
    ),
]
BySlot = dict[str, list[Vector] | list[list[Vector]]]
RankWeight = Annotated[float, Field(ge=-1e12, le=1e12)]
ImpressionId = Annotated[str | int, AfterValidator(str), Field(description="Yours, and unique to one showing.")]

_ROWS = "Input rows, as objects of column and value. An absent column is missing."


class _WithRows(Options):
    slots: Annotated[list[str], Field(fail_fast=True)] | None = Field(None, description="With rows: only these slots.")
    context: dict[str, Any] | None = Field(None, description="With rows: values that all of them have in common.")


class FidsRequest(_WithRows):
    rows: SkipValidation[list[dict[str, Any]]] = Field(description=_ROWS)


class _RowsOrFids(_WithRows):
    rows: SkipValidation[list[dict[str, Any]] | None] = Field(None, description=_ROWS)
    fids: SkipValidation[list[Fid | int] | None] = None
    codes: SkipValidation[list[int] | None] = Field(None, description="With fids, for mode semantic: `Batch.codes`.")

    @model_validator(mode="after")
    def _require_one_form(self) -> Self:
        if (self.rows is None) == (self.fids is None):
            raise ValueError('Give either "rows" or "fids".')
        if self.rows is None and (self.slots is not None or self.context is not None):
            raise ValueError('"slots" and "context" go with "rows", not with "fids".')
        return self


class EmbeddingsRequest(_RowsOrFids):
    """Give either `rows` or `fids`."""

    counts: bool = Field(False, description="Also return the decayed shows and clicks.")
    renew: bool = Field(True, description="If false, the FIDs do not count as seen, so their ttl runs on.")
    context_once: bool = Field(
        False, description="With rows: the slots that are made from the context alone come once, under `context`."
    )

    @model_validator(mode="after")
    def _require_rows(self) -> Self:
        if self.context_once and self.rows is None:
            raise ValueError('"context_once" goes with "rows", not with "fids".')
        return self


class MarkBody(Options):
    """An update's place in a run of updates. If the store has already seen that place, it changes nothing."""

    run: str
    sequence: int
    note: str = ""


class _Writing(Options):
    request_id: str | None = Field(None, description="A retry with the same id within ten minutes changes nothing.")
    time: SkipValidation[float | str | list[float | str] | None] = Field(
        None, description="The event time, if the spec names one and the rows do not carry it."
    )


class GradientsRequest(_RowsOrFids, _Writing):
    """Give either `rows` or `fids`, as for the embeddings that the gradients belong to."""

    gradients: SkipValidation[list[Vector] | BySlot] = Field(
        description="Gradients of a summed loss, shaped as the embeddings. With rows, only the slots named here learn."
    )
    labels: SkipValidation[list[float] | list[list[float | None]] | None] = Field(
        None, description="One for each row or FID. With several tasks, a list for each, with null for no label."
    )
    weights: SkipValidation[list[float] | None] = Field(None, description="The weight of each label.")
    mark: MarkBody | None = None
    fence: int | None = Field(None, description="The update is refused if the store has seen a higher one.")


class AssignRequest(_Writing):
    fids: SkipValidation[list[Fid | int]]
    embeddings: SkipValidation[list[Vector]]

    @model_validator(mode="before")
    @classmethod
    def _take_vectors(cls, fields: Any) -> Any:
        """`Store.assign` calls them vectors, so that name works too."""
        if "vectors" in fields and "embeddings" not in fields:
            return {"embeddings" if key == "vectors" else key: value for key, value in fields.items()}
        return fields


class EraseRequest(Options):
    fids: SkipValidation[list[Fid | int]]


class PredictRequest(Options):
    rows: SkipValidation[list[dict[str, Any]]] = Field(description=_ROWS)
    context: dict[str, Any] | None = Field(None, description="Values that all rows have in common.")
    top: int | None = Field(None, ge=1, description="Also reply with the places of so many best rows.")
    rank_by: str | Annotated[dict[str, RankWeight], Field(min_length=1)] | None = Field(
        None, description="With `top`: a task, or tasks with weights to add up. By default the first task."
    )
    id: ImpressionId | None = Field(None, description="Also record an impression of the `top` rows, or of all.")

    @model_validator(mode="after")
    def _require_top(self) -> Self:
        if self.rank_by is not None and self.top is None:
            raise ValueError('"rank_by" needs "top".')
        return self


class PredictReply(BaseModel):
    probabilities: list[float] = Field(description="The first task's outputs.")
    outputs: dict[str, list[float]] = Field(description='For each task: probabilities, or values if its loss is "mse".')
    model_version: int = Field(description="0 for the prior, before the first model.")
    order: list[int] | None = Field(None, description="With `top`: the places of the best rows, the best first.")
    recorded: bool | None = Field(None, description="With `id`: whether the impression log is known to have it.")


class ImpressionsRequest(Options):
    id: ImpressionId
    rows: SkipValidation[list[dict[str, Any]]] = Field(description=_ROWS)
    context: dict[str, Any] | None = Field(None, description="Values that all rows have in common.")


class ImpressionsReply(BaseModel):
    recorded: bool = Field(description="False if the impression log is full.")
    repeated: bool


class FeedbackRequest(Options):
    id: ImpressionId
    row: int = Field(ge=0, description="Its place in the `rows` of the impression's request, from 0.")
    labels: dict[str, bool | float] | None = Field(
        None, description="Tasks, each with its label. By default the first task is 1."
    )


class FeedbackReply(BaseModel):
    status: Literal["accepted", "early", "repeated", "late"]


class ExplainRequest(Options):
    row: dict[str, Any] = Field(description="Some raw values. Each slot whose columns are all here is explained.")


@dataclass(frozen=True)
class ExplainedValue(Explanation):
    text: str | None
    range: str | None


class Overview(BaseModel):
    name: str
    columns: list[str]
    stats: Stats
    cache_hit_rate: float | None
    row_hit_rate: float | None
    median_seconds: float | None
    p99_seconds: float | None
    history_version: int | None


class Stored(BaseModel):
    version: int


class FidsReply(BaseModel):
    fids: dict[str, list[list[Fid]]] = Field(description="For each slot, the FIDs of each row.")


class ContextEmbeddings(BaseModel):
    """As in the reply itself, but with one entry for each slot in place of a list of one for each row."""

    embeddings: dict[str, Vector | list[Vector]]
    lengths: dict[str, int] = Field(default_factory=dict)
    counts: dict[str, Counts | list[Counts]] | None = None


class EmbeddingsReply(BaseModel):
    embeddings: list[Vector] | BySlot = Field(
        description="A vector for each FID; or for each slot a pooled vector, or a padded sequence, for each row."
    )
    lengths: dict[str, list[int]] = Field(default_factory=dict, description="For sequence slots: each row's length.")
    counts: list[Counts] | dict[str, list[Counts] | list[list[Counts]]] | None = Field(
        None, description="If asked for: shaped as the embeddings, with shows and clicks in place of each vector."
    )
    context: ContextEmbeddings | None = Field(None, description="With `context_once`: the slots left out above.")


class Erased(BaseModel):
    erased: int


class Status(BaseModel):
    status: str


class Problem(BaseModel):
    error: str = Field(description="The kind of error.")
    detail: str = Field(description="What is wrong, where, and what to do.")
    request_id: str | None = Field(None, description="Send the update again with this to apply it exactly once.")
