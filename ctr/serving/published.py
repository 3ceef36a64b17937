"""The dense model as a store keeps it: one safetensors blob, with the design and a digest in its metadata."""

import hashlib
from typing import NamedTuple

import orjson
import safetensors.numpy
from safetensors import SafetensorError

from ...common.errors import DamagedData, SpecError, StoreError
from ..blobs import MODEL_BLOB
from ..network.network import Design
from ..network.state import State

FORMAT = 2  # format 1 also holds the learner's state, which is now kept apart


class Published(NamedTuple):
    """A network's design, and the entries of `Trainer.state()` that fill it."""

    design: Design
    state: State

    def pack(self) -> bytes:
        metadata = {"format": str(FORMAT), "design": self.design.model_dump_json()}
        return safetensors.numpy.save(self.state, metadata | {"digest": _digest(metadata["design"], self.state)})

    @classmethod
    def parse(cls, data: bytes) -> "Published":
        """Raise `DamagedData` unless the bytes are a whole model."""
        try:
            state = safetensors.numpy.load(data)
            # The library reads metadata from files only. The header is JSON, after its length in eight bytes.
            header_size = int.from_bytes(data[:8], "little")
            metadata = orjson.loads(data[8 : 8 + header_size])["__metadata__"]
            if int(metadata["format"]) > FORMAT:
                raise StoreError(
                    f"The model has format {metadata['format']}; this fidstore reads {FORMAT}. Upgrade it."
                )
            if metadata["digest"] != _digest(metadata["design"], state):
                raise ValueError("the digest differs")
            return cls(Design.from_dict(orjson.loads(metadata["design"])), state)
        except (SafetensorError, SpecError, KeyError, ValueError, TypeError):
            raise DamagedData(
                f'The blob "{MODEL_BLOB}" is damaged, or is no model of a fidstore trainer. '
                "Restore it from an export, or replace it with fidstore train --new-model."
            ) from None


def _digest(design: str, state: State) -> str:
    digest = hashlib.sha256(design.encode())
    for name in sorted(state):
        digest.update(f"{name} {state[name].dtype}".encode() + state[name].tobytes())
    return digest.hexdigest()
