"""The dense model as a store keeps it: one safetensors blob, with the design in its metadata."""

from typing import NamedTuple

import orjson
import safetensors.numpy
from safetensors import SafetensorError

from ..featurizer.errors import SpecError, StoreError
from .core import State
from .network import Design

MODEL_BLOB = "model"
FORMAT = 1


class Published(NamedTuple):
    design: Design
    state: State

    def pack(self) -> bytes:
        return safetensors.numpy.save(self.state, {"format": str(FORMAT), "design": self.design.model_dump_json()})

    @classmethod
    def parse(cls, data: bytes) -> "Published":
        try:
            state = safetensors.numpy.load(data)
            # The library reads metadata from files only. The header is JSON, after its length in eight bytes.
            metadata = orjson.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
            if int(metadata["format"]) > FORMAT:
                raise StoreError(
                    f"The model has format {metadata['format']}; this fidstore reads {FORMAT}. Upgrade it."
                )
            return cls(Design.from_dict(orjson.loads(metadata["design"])), state)
        except (SafetensorError, SpecError, KeyError, ValueError):
            raise StoreError(f'The blob "{MODEL_BLOB}" is not a model that a fidstore trainer published.') from None
