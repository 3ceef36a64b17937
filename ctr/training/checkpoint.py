"""How a trainer's state is laid out in blobs, so that a server downloads only what it predicts with.

    "model"                   the network                                     at each publication
    "trainer-state-0", "-1"   the optimizer and the rest of `Trainer.state`   just before it
    "resume"                  `Trainer.resume_state`, bulky, and compressed   at a clean stop

The last two kinds start with the digest of the model that they belong to, and are used with no other. Two blobs cannot
be written as one. So the learner's state goes to whichever of its two blobs does not belong to the model in service,
and that model keeps its own state if the process dies before the new model is written.

A model of 0.1.0 holds the learner's state itself.
"""

import hashlib
import logging
from collections.abc import Callable

import pyarrow as pa
import safetensors.numpy
from safetensors import SafetensorError

from ...common.errors import DamagedData
from ...store import Store
from ..blobs import LEARNER_BLOBS, MODEL_BLOB, RESUME_BLOB
from ..network.state import State
from ..serving.published import Published

_SERVED = "network."


class Checkpoint:
    """Owns the digest of the model in service, and knows which blob has its learner's state.

    `put_blob` writes a blob under the trainer's lease, and returns its version. `versions` has the last
    known version of each blob, and the trainer keeps it up to date.
    """

    def __init__(self, store: Store, put_blob: Callable[[str, bytes], int]) -> None:
        self._store = store
        self._put_blob = put_blob
        self.versions: dict[str, int] = {}
        self._model = self._get(MODEL_BLOB)
        self._digest = hashlib.sha256(self._model).digest() if self._model is not None else None
        self._learner_states = [self._belonging(name) for name in LEARNER_BLOBS]
        self._current = 0 if self._learner_states[0] is not None else 1

    def _get(self, name: str) -> bytes | None:
        blob = self._store.get_blob(name)
        self.versions[name] = blob.version if blob else 0
        return blob.data if blob else None

    def _belonging(self, name: str) -> bytes | None:
        """Return what follows the digest in a blob, if that is the digest of the model in service."""
        data = self._get(name)
        if data is None or self._digest is None or not data.startswith(self._digest):
            return None
        return data.removeprefix(self._digest)

    def load(self) -> Published | None:
        """Return the model as it was when this was created, with the learner's state if the store still has that."""
        if self._model is None:
            return None
        design, state = Published.parse(self._model)
        learner_state = self._learner_states[self._current]
        if learner_state is not None:
            try:
                state |= Published.parse(learner_state).state
            except DamagedData:
                _warn_of_damage(LEARNER_BLOBS[self._current], "from the published weights, with a new optimizer")
        return Published(design, state)

    def load_resume_state(self) -> State | None:
        """After a crash the blob is of an older model, and there is none."""
        data = self._belonging(RESUME_BLOB)
        if data is None:
            return None
        try:
            return safetensors.numpy.load(pa.input_stream(pa.py_buffer(data), compression="zstd").read())
        except (OSError, SafetensorError):
            _warn_of_damage(RESUME_BLOB, "as it would after a crash")
            return None

    def publish(self, whole: Published) -> tuple[int, int]:
        """Write a trainer's design and `state`. Return the model's version, and its size in bytes."""
        served = {name: array for name, array in whole.state.items() if name.startswith(_SERVED)}
        rest = {name: array for name, array in whole.state.items() if name not in served}
        model = Published(whole.design, served).pack()
        digest = hashlib.sha256(model).digest()
        target = self._current if digest == self._digest else 1 - self._current
        self._put_blob(LEARNER_BLOBS[target], digest + Published(whole.design, rest).pack())
        version = self._put_blob(MODEL_BLOB, model)
        self._current = target
        self._digest = digest
        return version, len(model)

    def empty_spare_blob(self) -> None:
        """Free the learner's state of the model before the one in service."""
        spare = LEARNER_BLOBS[1 - self._current]
        if self.versions.get(spare):
            self._put_blob(spare, b"")

    def save_resume_state(self, state: State) -> None:
        """Call this with the state of the moment of the last `publish`."""
        assert self._digest is not None
        # Most of it is the replay buffer, where the examples of one batch repeat the same vectors.
        compressed = pa.compress(safetensors.numpy.save(state), "zstd", asbytes=True)
        self._put_blob(RESUME_BLOB, self._digest + compressed)


def _warn_of_damage(blob: str, how: str) -> None:
    logging.getLogger("fidstore").warning('The blob "%s" is damaged. Learning goes on %s.', blob, how)
