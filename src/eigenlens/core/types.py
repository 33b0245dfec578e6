"""Names shared by the core."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Native: TypeAlias = Any  # an array in a block's own library, on its own device


def largest(values: Array) -> float:
    """The maximum of a vector, NaN if it has one. On a short vector, four times as quick as `max`."""
    return float(values[values.argmax()])
