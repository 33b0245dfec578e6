"""The prepared rows of a small sparse matrix, set up once for many products."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from .. import narrow
from ..types import Array


class Held:
    """Z = `matrix - outer(left, right)`, for a SciPy matrix.

    On a small matrix, the calls that a block makes around each product take as long as the product. SciPy is slow with
    a few vectors side by side, so each two go through it as the real and imaginary parts of one.
    """

    def __init__(self, matrix: Any, left: Array, right: Array) -> None:
        # Starting a line costs as much as several entries, so a matrix is turned if it then has far fewer.
        n, d = matrix.shape
        self.matrix = copy(matrix.asformat("csc" if n > 2 * d else "csr" if d > 2 * n else matrix.format))
        self.matrix.data, self.left, self.right = (a.astype(complex) for a in (self.matrix.data, left, right))
        self.transposed = self.matrix.T

    def between_columns(self, vectors: Array, _: np.dtype[Any]) -> Array:
        """Z'Z times `vectors`, always in float64."""
        return _in_pairs(self.matrix, self.transposed, self.left, self.right, vectors)

    def between_rows(self, vectors: Array, _: np.dtype[Any]) -> Array:
        """Z Z' times `vectors`."""
        return _in_pairs(self.transposed, self.matrix, self.right, self.left, vectors)


def _in_pairs(matrix: Any, transposed: Any, left: Array, right: Array, vectors: Array) -> Array:
    size, k = vectors.shape
    pairs = np.zeros((size, (k + 1) // 2), complex)
    out = pairs.view(float)
    narrow.assign(out[:, :k], vectors)
    for column in range(pairs.shape[1]):
        pair = pairs[:, column]
        scores = matrix @ pair
        scores -= right.dot(pair) * left
        np.subtract(transposed @ scores, left.dot(scores) * right, out=pair)
    return out[:, :k]
