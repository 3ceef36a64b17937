"""Buckets at the splits of a decision tree that predicts the label."""

import hashlib
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...common.arrays import Float32Array, Float64Array
from ...common.errors import SpecError
from .edges import Edges

_SHARE_OF_SAMPLE = 0.2
_SMALLEST_LEAF = 20


class Tree(Edges):
    """The edges are fitted to the labels of a file's first rows, so in those rows the slot would leak the label.

    `fitted_rows` is their number, and `fitted_labels` a digest of their labels. By these a trainer recognises the same
    file, and treats the slot as missing in those rows.
    """

    fitted_rows: Annotated[int, Field(ge=0)] = 0
    fitted_labels: str = ""

    def fit(self, numbers: Float64Array, labels: Float32Array | None) -> dict[str, Any]:
        from sklearn.tree import DecisionTreeClassifier  # slow to import, and needed only here

        if labels is None:
            raise SpecError('The encoder "tree" is fitted to labels, so the spec needs "label", or a binary task.')
        rows = int(len(numbers) * _SHARE_OF_SAMPLE)
        known = ~np.isnan(numbers[:rows])
        # scikit-learn splits float32, which would merge large or close values. Their ranks are exact.
        values, ranks = np.unique(numbers[:rows][known], return_inverse=True)
        edges = []
        if len(values) > 1:
            leaf = max(_SMALLEST_LEAF, len(ranks) // (4 * self.bins))
            tree = DecisionTreeClassifier(max_leaf_nodes=self.bins, min_samples_leaf=leaf, random_state=0)
            splits: Any = tree.fit(ranks[:, None], labels[:rows][known]).tree_
            thresholds = np.sort(splits.threshold[splits.feature == 0])  # a leaf has a negative feature
            edges = values[np.ceil(thresholds).astype(np.int64)].tolist()
        return {"edges": edges, "fitted_rows": rows, "fitted_labels": labels_digest(labels[:rows])}


def labels_digest(labels: Float32Array) -> str:
    return hashlib.sha256(np.packbits(labels > 0).tobytes()).hexdigest()[:16]
