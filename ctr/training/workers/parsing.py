"""Sharing the parsing of a file. Rank 0 cuts it into pieces, and each rank parses and featurizes one piece in N.

This has a thread and a process group of its own on every rank, so it goes on while batches are learned. Only rank 0
opens the file. A piece with a bad row is left to rank 0, which knows how to name and skip that row.
"""

import threading
from contextlib import suppress

import numpy as np

from ....common.errors import InputError, RankFailed
from ....featurizer import Batch, Featurizer, Spec
from ....featurizer.files.pieces import KINDS, Piece
from ...ranks.group import Ranks
from ...ranks.orders import END, OrderSender, receive_order
from ...sources.examples import ExampleFeaturizer
from . import wire


class Parsers:
    """Rank 0's side, as `read_batches` takes it. Its lock keeps the turns of two readers apart."""

    def __init__(self, ranks: Ranks, stop: threading.Event) -> None:
        self.count = ranks.size
        self._ranks = ranks
        self._orders = OrderSender(ranks, stop)
        self._lock = threading.Lock()
        self._sent_featurizer: Featurizer | None = None

    def featurize(self, featurizer: Featurizer, pieces: list[Piece], held_out: list[int]) -> list[Batch | None]:
        assert isinstance(featurizer, ExampleFeaturizer)
        with self._lock:
            note = {"kind": type(pieces[0]).__name__, "held_out": held_out}
            if featurizer is not self._sent_featurizer:
                note |= {"spec": featurizer.spec.to_dict(), "slots": featurizer.features.names, "now": featurizer.now}
            self._orders.send("parse", note, [piece.pack() for piece in pieces[1:]])
            self._sent_featurizer = featurizer
            try:
                own = _featurize(featurizer, pieces[0], held_out[0])
            finally:
                replies = _send_to_leader(self._ranks, None)
                self._orders.carried_out()
        like = own or Featurizer(featurizer.spec, slots=featurizer.features.names, outcomes="ignored")([])
        return [own, *(wire.batch_of(wire.unpack(data), like) if data else None for data in replies[1 : len(pieces)])]

    def close(self) -> None:
        with self._lock:
            self._orders.close()


def parse_for_leader(ranks: Ranks, stop: threading.Event) -> None:
    """The other ranks' side. If a rank is lost it just returns, since the thread that learns reports that."""
    featurizer = None
    with suppress(RankFailed):
        order = receive_order(ranks, stop)
        while order.kind != END:
            note = order.note
            if "spec" in note:
                featurizer = ExampleFeaturizer(Spec.from_dict(note["spec"]), note["slots"], note["now"])
            assert featurizer is not None
            batch = None
            if order.data:
                batch = _featurize(featurizer, KINDS[note["kind"]].unpack(order.data), note["held_out"][ranks.rank])
            _send_to_leader(ranks, batch)
            order = receive_order(ranks, stop)


def _featurize(featurizer: Featurizer, piece: Piece, held_out: int) -> Batch | None:
    try:
        return featurizer(piece.rows(), held_out=held_out)
    except InputError:
        return None


def _send_to_leader(ranks: Ranks, batch: Batch | None) -> list[bytes]:
    """Return, on rank 0, what each rank sent."""
    data = b"" if batch is None else wire.pack(wire.arrays_of(batch))
    sizes = [len(data)] + [0] * (ranks.size - 1)
    return [
        each.arrays["data"].tobytes() for each in ranks.exchange({}, {"data": np.frombuffer(data, np.uint8)}, sizes)
    ]
