"""Eigenpairs of a symmetric matrix that is held whole, by LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array

Count = Callable[[Array], int]  # how many pairs are wanted, given the leading eigenvalues that are known


class Eigenpairs(NamedTuple):
    values: Array  # falling; all that are known, which may be more than there are vectors
    vectors: Array  # in columns


def all_eigenpairs(matrix: Array) -> Eigenpairs:
    return _falling(*np.linalg.eigh(matrix))


def leading_eigenpairs(matrix: Array, count: int) -> Eigenpairs:
    """In the matrix's own precision: NumPy would widen float32."""
    from scipy.linalg import eigh

    size = len(matrix)
    how = {"subset_by_index": (size - count, size - 1)} if count < size else {"driver": "evd"}
    return _falling(*eigh(matrix.T, check_finite=False, **how))


def singular_pairs(root: Array) -> Eigenpairs:
    """The eigenpairs of `root.T @ root`, without forming it."""
    _, singular, right = np.linalg.svd(root, full_matrices=False)
    return Eigenpairs(singular**2, right.T)


def _falling(values: Array, vectors: Array) -> Eigenpairs:
    return Eigenpairs(np.maximum(values[::-1], 0.0, dtype=float), vectors[:, ::-1])
