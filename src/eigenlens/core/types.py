"""Names shared by the core."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Native: TypeAlias = Any  # an array in a block's own library, on its own device


def largest(values: Array) -> float:
    """The maximum of a vector, NaN if it has one. On a short vector, four times as quick as `max`."""
    return float(values[values.argmax()])


def widened(values: Array, columns: Array, width: int, others: float = 0) -> Array:
    """With a last axis of this width, on which `values` take these places."""
    wide = np.zeros((*values.shape[:-1], width), values.dtype)
    if others:
        wide.fill(others)
    wide[..., columns] = values
    return wide


def is_finite(values: Array) -> bool:
    """A sum of squares is quicker than a test of each value, which is needed only if that overflows."""
    return math.isfinite(np.vdot(flat := values.ravel("K"), flat)) or bool(np.isfinite(values).all())
