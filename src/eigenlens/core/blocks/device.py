"""Blocks of PyTorch, CuPy, JAX or any other array API data, which stays on its device.

Tiles are widened to float64 and multiplied there. No TF32, autocast or precision setting touches float64, so the
contract holds whatever the user has set, and nothing global is changed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from ...errors import EigenlensError, InputTypeError, TooLargeError
from ..contract import DOUBLE
from ..moments import Moments
from ..threads import split
from ..types import Array, Native
from .base import Block, Work

PANEL = 256  # columns; a symmetric product is formed in panels at least this wide


class Home(NamedTuple):
    """An array library and one of its devices."""

    xp: Any
    device: Any

    @staticmethod
    def of(array: Any) -> Home:
        return Home(compat.array_namespace(array), compat.device(array))

    def put(self, array: Array) -> Native:
        with self.working():
            return self.xp.asarray(np.array(array, order="C"), device=self.device)

    def get(self, array: Native) -> Array:
        if compat.is_torch_array(array) or compat.is_cupy_array(array):
            return np.asarray(compat.to_device(array, "cpu"))
        if compat.is_jax_array(array):
            return np.array(array)
        return np.array(compat.to_device(array, self.xp.__array_namespace_info__().default_device()))

    @contextmanager
    def working(self) -> Iterator[None]:
        """With float64 available, and a clear error if the device's memory runs out."""
        with ExitStack() as stack:
            if compat.is_jax_namespace(self.xp):
                stack.enter_context(sys.modules["jax"].enable_x64(True))
            try:
                yield
            except Exception as error:
                if "OutOfMemory" not in type(error).__name__ and "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise TooLargeError(
                    f"The device {self.device} ran out of memory. Free some, or keep the data on the host and pass "
                    "device=, which streams it through in blocks."
                ) from None


class DeviceBlock(Block):
    on_host = False
    tile_cells = 2**25  # large enough to hide the cost of starting an operation on a GPU

    def __init__(self, values: Any, weights: Array | None = None, first_row: int = 0) -> None:
        values = values.detach() if compat.is_torch_array(values) else values
        self.home = Home.of(values)
        xp = self.xp = self.home.xp
        if getattr(self.home.device, "type", None) == "mps":
            raise EigenlensError("Apple GPUs have no float64, which the accuracy contract needs. Pass X.cpu().")
        if getattr(values, "is_sparse", False) or getattr(values, "is_sparse_csr", False):
            raise InputTypeError("Sparse tensors are not supported. Pass a SciPy sparse matrix, or a dense tensor.")
        if xp.isdtype(values.dtype, "complex floating"):
            raise InputTypeError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
        if xp.isdtype(values.dtype, "real floating"):
            limits = xp.finfo(values.dtype)
            super().__init__(values, np.dtype(f"f{max(2, limits.bits // 8)}"), weights, first_row)
            self.spacing = min(float(limits.eps), 2.0**-10)  # bfloat16's few steps are data, not rounding
        else:
            bits = 8 if xp.isdtype(values.dtype, "bool") else xp.iinfo(values.dtype).bits
            super().__init__(values, np.dtype(f"i{bits // 8}"), weights, first_row)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    def work(self, dtype: np.dtype[Any], rough: bool) -> Work:
        # From the data sheets of data-centre cards: 40 TFLOP/s and 2 TB/s, beside a host of several cores.
        n, d = self.shape
        return Work(n * d * (d / 3000 + 0.15), n * d * (n / 3000 + 0.3), n * d * 0.25, 16)

    def native(self, array: Array, dtype: np.dtype[Any]) -> Native:
        return self.home.put(np.asarray(array, float))

    def host(self, array: Native) -> Array:
        return self.home.get(array)

    def narrowed(self, array: Native) -> Native:
        """A result in the contract's precision."""
        return self.xp.astype(array, getattr(self.xp, self.contract.dtype.name), copy=False)

    def shifted(self, origin: Array, dtype: np.dtype[Any]) -> Native:
        xp, values, shift = self.xp, self.values, self.native(origin, dtype)
        if self.dtype == np.int64 and np.abs(origin).max() > 2.0**50:
            low_bits = values & 2047  # see DenseBlock
            return (xp.astype(values - low_bits, xp.float64) - shift) + xp.astype(low_bits, xp.float64)
        # Where the library promotes types, widening and shifting are one pass.
        return (values if self.dtype.kind == "f" else xp.astype(values, xp.float64)) - shift

    def joined(self, parts: list[Native], axis: int = 0) -> Native:
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=axis)

    def add_row(self, rows: Native, row: Native) -> Native:
        rows += row
        return rows

    def row_squares(self, array: Native) -> Native:
        return self.xp.sum(array * array, axis=1, keepdims=True)

    def is_finite(self, array: Native) -> bool:
        return bool(self.xp.all(self.xp.isfinite(array)))

    def cross_products(self, rows: Native) -> Native:
        """Only the panels on and below the diagonal are multiplied."""
        xp, d = self.xp, rows.shape[1]
        panels = split(d, min(8, d // PANEL))
        if len(panels) == 1:
            return rows.T @ rows
        bands = []
        for panel in panels:
            rest = xp.zeros((panel.stop - panel.start, d - panel.stop), dtype=rows.dtype, device=self.home.device)
            bands.append(xp.concat([rows[:, panel].T @ rows[:, : panel.stop], rest], axis=1))
        lower = xp.concat(bands, axis=0)
        return xp.tril(lower) + xp.tril(lower, k=-1).T

    def _column_squares(self, rows: Native) -> Native:
        return self.xp.sum(rows * rows, axis=0)

    def _sample(self, step: int) -> Array:
        return self.host(self.xp.astype(self.values[::step, :], self.xp.float64))

    def summarize(self, products: bool, dtype: np.dtype[Any], rough: bool = False) -> Moments:
        return super().summarize(products, DOUBLE.dtype)

    def filled(self, fill: Callable[[Array], Array]) -> Block:
        parts = [self.narrowed(self.home.put(fill(np.array(rows, order="C")))) for _, rows in self._host_pieces()]
        return DeviceBlock(self.joined(parts), self.weights, self.first_row)
