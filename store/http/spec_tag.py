"""How a client learns that the spec has changed: each reply of the service has a digest of its spec in a header."""

import hashlib
import json

from ...featurizer import Spec

SPEC_TAG_HEADER = "fidstore-spec"
GENERATION_HEADER = "fidstore-generation"  # `Store.generation`, which changes with a rollback


def spec_tag(spec: Spec) -> str:
    return hashlib.sha256(json.dumps(spec.to_dict(), sort_keys=True).encode()).hexdigest()[:16]
