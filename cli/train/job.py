"""What `fidstore train` was asked to do, and the spec and store that follow from it."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...common.errors import NoNamespace, quote
from ...ctr.sources.live import Feed
from ...featurizer import InputError, Spec
from ...featurizer.files import DataSet
from ...featurizer.inference.fitting import fit_edges, unfitted_slots, with_edges_of, with_encoders
from ...featurizer.inference.infer import infer_file, infer_spec
from ...featurizer.inference.roles import Roles
from ...featurizer.inference.sample import SAMPLE_ROWS, take_sample
from ...store import Store, open_store
from ...store.open import is_service
from ...store.schema.document import complete, require_same
from ..options import namespace_from, namespace_of


@dataclass(frozen=True)
class Job:
    """The command's options. `trainer_options` go to the `Trainer`; one that is None was not given."""

    sources: list[str]
    store: str
    stream: str | None = None
    spec: Path | None = None
    roles: Roles = field(default_factory=Roles)
    name: str | None = None
    trainer_options: dict[str, Any] = field(default_factory=dict)
    hide: list[str] = field(default_factory=list)
    new_model: bool = False
    batch_size: int | None = None
    predictions: Path | None = None
    skip_bad_rows: bool = False
    again: bool = False
    feedback: bool = False
    standby: bool = False
    label_guard: bool = True
    snapshots: Path | None = None
    snapshot_seconds: float = 1800.0

    @property
    def is_live(self) -> bool:
        return self.feedback or self.is_kafka or self.stream is not None or self.sources == ["-"]

    @property
    def is_kafka(self) -> bool:
        return any(source.lower().startswith("kafka://") for source in self.sources)

    @property
    def files(self) -> list[Path]:
        return [] if self.is_live else [Path(source) for source in self.sources]

    @cached_property
    def data_set(self) -> DataSet:
        return DataSet(self.files)

    def namespace(self) -> str | None:
        """Return the namespace to train, or None for the only one that the store has."""
        if self.name:
            return self.name
        if self.spec:
            return Spec.load(self.spec).name
        if self.roles.label is None or is_service(self.store):
            return None
        if self.is_kafka:
            from ...ctr.sources.live.kafka import topic_of

            return namespace_from(topic_of(self.sources[0]))
        return namespace_from(Path(self.stream or "stdin").name) if self.is_live else namespace_of(self.data_set)

    def open_existing_store(self) -> Store | None:
        """Return None if the namespace does not exist yet, but the options say how to create it."""
        if self.spec is None and self.roles.label is None:
            try:
                return open_store(self.store, name=self.name)
            except NoNamespace:
                if self.feedback:
                    raise InputError("There is no such namespace yet. Give --spec, to create it.") from None
                raise InputError("Say what to learn: give --label, to have a spec inferred, or --spec.") from None
        with suppress(NoNamespace):
            return open_store(self.store, name=self.namespace())

    def find_spec(self, stored: Spec | None, feed: Feed | None) -> Spec:
        """Return the store's spec, or the one to create it with."""
        if self.spec is None:
            return stored or self._infer_spec(feed)
        spec = Spec.from_dict(Spec.load(self.spec).to_dict() | {"name": self.namespace()})
        if stored is not None:
            require_same(complete(with_edges_of(spec, stored)), stored)
            return stored
        if self.files and unfitted_slots(spec):
            return with_encoders(spec, fit_edges(self.reading_spec(spec), self.data_set))
        return spec

    def _infer_spec(self, feed: Feed | None) -> Spec:
        name = self.namespace() or "default"
        if feed is None:
            text = infer_file(self.data_set, self.roles, name)
        else:
            text = infer_spec(take_sample([self._first_rows(feed)]), self.roles, name, is_live=True)
        print(f"Inferred this spec. To change it, save it and give it as --spec.\n\n{text}", file=sys.stderr)
        return Spec.loads(text)

    def _first_rows(self, feed: Feed) -> list[dict[str, Any]]:
        rows = [message.row for message in feed.peek(SAMPLE_ROWS)]
        good = [row for row in rows if isinstance(row, dict)]
        if rows and isinstance(rows[0], InputError) and not (self.skip_bad_rows and good):
            raise rows[0]
        return good

    def check_spec(self, spec: Spec) -> None:
        """Refuse a spec that this job cannot learn with."""
        self.reading_spec(spec).slots_but(self.hide)
        if self.feedback and spec.join_window is None:
            raise InputError(
                f'The spec of {quote(spec.name)} has no join_window. Add one, such as join_window = "10m".'
            )
        if is_service(self.store) and (self.feedback or self.snapshots):
            raise InputError(
                "--feedback and --snapshots need the folder or the Redis that the service uses as --store."
            )

    def reading_spec(self, spec: Spec) -> Spec:
        """Return the spec with the columns that options add to it. An option that contradicts it is refused."""
        return self.roles.applied_to(spec)
