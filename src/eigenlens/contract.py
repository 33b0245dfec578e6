"""The accuracy contract as numbers, and the tests that solvers make against it."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array


class Contract(NamedTuple):
    """With s a standard deviation, L its square and 1 marking the largest:

    the error in s is at most `relative * s + floor * s1`, and the residual at most `residual * L + floor * L1`.
    """

    dtype: np.dtype[Any]
    relative: float
    floor: float
    residual: float
    reach: float  # an eigensolver in this precision resolves eigenvalues down to this share of the largest
    rounding: float  # results this close, relative to their size, count as tied

    def eigenvalue_tolerance(self, eigenvalues: Array) -> Array:
        """The error allowed in each of some falling eigenvalues, of which the first is the largest of all."""
        deviations = np.sqrt(eigenvalues)
        slack = self.relative * deviations + self.floor * deviations[0]
        return slack * (2 * deviations + slack)

    def residual_tolerance(self, eigenvalues: Array) -> Array:
        return self.residual * eigenvalues + self.floor * eigenvalues[0]

    def count_accurate(self, eigenvalues: Array, vectors: Array, diagonal: Array, rounding: Rounding) -> int:
        """How many leading eigenpairs of a matrix of trace 1 keep the contract, given the rounding in its entries."""
        if not len(eigenvalues):
            return 0
        largest, smallest = float(eigenvalues[0]), float(eigenvalues[-1])
        if (
            smallest > DOUBLE.reach * largest
            and not rounding.noise
            and smallest * self.relative > largest * rounding.bias
        ):
            return len(eigenvalues)
        errors, residuals = rounding.effects(eigenvalues, diagonal @ vectors[:, : len(eigenvalues)] ** 2)
        is_accurate = errors <= self.eigenvalue_tolerance(eigenvalues)
        is_accurate &= residuals <= self.residual_tolerance(eigenvalues)
        return len(eigenvalues) if is_accurate.all() else int(is_accurate.argmin())


class Rounding(NamedTuple):
    """The error in each entry of some cross products, relative to their diagonal."""

    bias: float = 0.0  # may add up over a row. It is this large only in large entries, and typically half as large
    noise: float = 0.0  # independent in every entry, where values were rounded to integers

    def effects(self, eigenvalues: Array, loads: Array) -> tuple[Array, Array]:
        """Bounds on the errors of eigenvalues and on their residuals. A vector v has the load sum(diagonal * v²)."""
        errors = self.bias * loads + EIGENSOLVER_ERROR * np.linalg.norm(eigenvalues)
        return errors, max(self.noise, self.bias * eigenvalues[0] ** 0.5 / 2) * np.sqrt(loads)

    @property
    def is_reduced(self) -> bool:
        """Whether the products were formed in less than float64."""
        return self.bias >= product_error(SINGLE.dtype, SHORT_RUN) or self.noise > 0


class Precision(IntEnum):
    """The least that products may be formed in. A block may use more."""

    INT16 = 16
    FLOAT32 = 32
    FLOAT64 = 64

    @property
    def dtype(self) -> np.dtype[Any]:
        return DOUBLE.dtype if self is Precision.FLOAT64 else SINGLE.dtype


DOUBLE = Contract(np.dtype("float64"), relative=1e-9, floor=1e-13, residual=1e-7, reach=1e-5, rounding=1e-10)
SINGLE = Contract(np.dtype("float32"), relative=1e-4, floor=1e-6, residual=2e-4, reach=2e-3, rounding=2e-6)

SHORT_RUN = 64  # terms; no shorter sum is taken to be more exact
BLAS_RUN = 512  # terms; BLAS cuts a longer sum into parts
EIGENSOLVER_ERROR = 1.5e-15  # in a small eigenvalue, as a share of the norm of all; four times the most that was seen


def product_error(dtype: np.dtype[Any], terms: int = BLAS_RUN) -> float:
    """The error of cross products that are summed so many terms at a time, relative to the diagonal entries.

    Discrete data sets this figure. Its equal terms all round the same way, so their errors do not cancel.
    """
    return max(1e-14, max(terms, SHORT_RUN) * 2.0 ** (-23 if dtype == SINGLE.dtype else -52) / 5)


def blas_error(dtype: np.dtype[Any], length: int) -> float:
    """`product_error`, for sums of this length that are left to BLAS."""
    return product_error(dtype, min(length, BLAS_RUN))


def unit_diagonal(products: Array) -> tuple[Array, Array]:
    """Cross products scaled to a unit diagonal (1 also for an empty column), and the columns' norms."""
    norms = np.sqrt(np.maximum(products.diagonal(), 0))
    inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    scaled = products * inverse * inverse[:, None]
    np.fill_diagonal(scaled, 1)
    return scaled, norms


def is_well_conditioned(products: Array, error: float, relative: float) -> bool:
    """Whether every direction in `products` stands so far above their `error` as to be known within `relative`."""
    scaled, _ = unit_diagonal(products)
    np.fill_diagonal(scaled, 1 - min(error / relative, 1.0))
    try:
        np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        return False
    return True


def contract_for(dtype: np.dtype[Any]) -> Contract:
    narrow = dtype.itemsize == 1 or (dtype.kind == "f" and dtype.itemsize <= 4)
    return SINGLE if narrow else DOUBLE
