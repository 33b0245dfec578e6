"""The accuracy contract as numbers, and the tests that solvers make against it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .types import Array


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

    def resolved(self, diagonal: Array, variances: Array, vectors: Array, error: float, noise: float = 0) -> int:
        """How many leading eigenpairs of a matrix of trace 1 keep the contract, given the errors in its entries.

        Both errors are relative to the diagonal, so they scale with the columns that a component leans on. `error` may
        add up, and moves eigenvalues. It is that large only in large entries, whose columns are no longer than the
        largest eigenvalue allows, and is typically half as large. `noise` is in every entry, independently, and mostly
        shows in the residual.
        """
        if not len(variances):
            return 0
        largest, smallest = float(variances[0]), float(variances[-1])
        if smallest > DOUBLE.reach * largest and not noise and smallest * self.relative > largest * error:
            return len(variances)
        loads = diagonal @ vectors[:, : len(variances)] ** 2
        deviations = np.sqrt(variances)
        slack = self.relative * deviations + self.floor * deviations[0]
        errors = error * loads + EIGENSOLVER_ERROR * np.linalg.norm(variances)
        residuals = max(noise, error * deviations[0] / 2) * np.sqrt(loads)
        is_sound = errors <= slack * (2 * deviations + slack)
        is_sound &= residuals <= self.residual * variances + self.floor * largest
        return len(variances) if is_sound.all() else int(is_sound.argmin())


DOUBLE = Contract(np.dtype("float64"), relative=1e-9, floor=1e-13, residual=1e-7, reach=1e-5, rounding=1e-10)
SINGLE = Contract(np.dtype("float32"), relative=1e-4, floor=1e-6, residual=2e-4, reach=2e-3, rounding=2e-6)

SHORT_RUN = 64  # terms; no shorter sum is taken to be more exact
BLAS_RUN = 512  # terms; BLAS cuts a longer sum into parts
EIGENSOLVER_ERROR = 1.5e-15  # in a small eigenvalue, as a share of the norm of all; four times the most that was seen


def product_error(dtype: np.dtype[Any], terms: int = BLAS_RUN) -> float:
    """The error of cross products that are summed so many terms at a time, as a share of the diagonal entries.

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
