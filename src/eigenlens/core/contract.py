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

    def tolerates(self, variances: Array, error: Array | float) -> bool:
        """Whether falling variances, each known to within `error`, keep the contract."""
        deviations = np.sqrt(np.maximum(variances, 0))
        slack = self.relative * deviations + self.floor * deviations[:1]
        return bool(np.all(error <= slack * (2 * deviations + slack)))


DOUBLE = Contract(np.dtype("float64"), relative=1e-9, floor=1e-13, residual=1e-7, reach=1e-5, rounding=1e-10)
SINGLE = Contract(np.dtype("float32"), relative=1e-4, floor=1e-6, residual=2e-4, reach=2e-3, rounding=2e-6)

# The error of a blocked cross product, as a share of the diagonal entries. Discrete data, whose rounding errors do not
# cancel, sets these figures.
PRODUCT_ERROR = {DOUBLE.dtype: 1e-14, SINGLE.dtype: 3e-6}


def contract_for(dtype: np.dtype[Any]) -> Contract:
    narrow = dtype.itemsize == 1 or (dtype.kind == "f" and dtype.itemsize <= 4)
    return SINGLE if narrow else DOUBLE
