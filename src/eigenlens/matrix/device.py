"""Where a block's arrays live, and the few operations in which array libraries differ."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..arrays import Array, Native, is_finite
from . import threads

Index = slice | Array
EVERY = slice(None)


class Device:
    """Where arrays live. This one is NumPy on the host; `backends.device` has the others."""

    xp: Any = np

    def put(self, array: Array, dtype: np.dtype[Any] | None = None) -> Native:
        return array if dtype is None else array.astype(dtype, copy=False)

    def adopt(self, array: Array) -> Native:
        """`put`, for an array that is not used again, and so need not be copied."""
        return array

    def get(self, array: Native) -> Array:
        return array

    def take(self, values: Any, rows: Index, columns: Index) -> Any:
        return values[rows, columns]

    def is_finite(self, array: Native) -> bool:
        return is_finite(array)

    def squares(self, array: Native, axis: int) -> Native:
        return np.einsum("ij,ij->i" if axis else "ij,ij->j", array, array)

    def joined(self, parts: list[Native], axis: int = 0) -> Native:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=axis)

    def add_cross_products(self, rows: Native, lower: Array) -> None:
        """Add `rows.T @ rows` to the lower triangle of a host matrix. Threads share out its bands."""

        def add(band: slice) -> None:
            mine = rows[:, band]
            lower[band, band] += self.get(mine.T @ mine)
            if band.start:
                lower[band, : band.start] += self.get(mine.T @ rows[:, : band.start])

        self._on_bands(add, len(lower))

    def _on_bands(self, function: Callable[[slice], None], size: int) -> None:
        threads.run(function, threads.triangle_bands(size))

    def working(self) -> AbstractContextManager[None]:
        """The context in which its arrays must be used."""
        return nullcontext()

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "HOST" if self is HOST else super().__reduce__()  # HOST is compared by identity


HOST = Device()
