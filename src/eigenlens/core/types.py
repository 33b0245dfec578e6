"""Type names shared by the core."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Native: TypeAlias = Any  # an array in a block's own library, on its own device
