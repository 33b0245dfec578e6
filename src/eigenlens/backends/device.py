"""Blocks of PyTorch, CuPy, JAX or any other array API data, which stays on its device.

Tiles are widened to float64 and multiplied there. No TF32, autocast or precision setting touches float64, so the
contract holds whatever the user has set, and nothing global is changed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np

from ..arrays import Array, Native
from ..errors import EigenlensError, InputTypeError, TooLargeError
from ..matrix.block import Block, Cost
from ..matrix.device import EVERY, Device, Index
from ..matrix.threads import split

PANEL = 256  # columns; a symmetric product is formed in panels at least this wide


class ArrayDevice(Device):
    """An array library and one of its devices."""

    def __init__(self, xp: Any, handle: Any) -> None:
        self.xp, self.handle = xp, handle

    @staticmethod
    def of(array: Any) -> ArrayDevice:
        if compat.is_torch_array(array) and array.layout != sys.modules["torch"].strided:
            raise InputTypeError("Sparse tensors are not supported. Pass a SciPy sparse matrix, or a dense tensor.")
        if compat.is_jax_array(array) and len(array.devices()) > 1:
            raise EigenlensError("The array is spread over several devices. Move it to one, with jax.device_put.")
        return ArrayDevice(compat.array_namespace(array), compat.device(array))

    @property
    def is_cpu(self) -> bool:
        return "cpu" in (getattr(self.handle, "type", None), getattr(self.handle, "platform", None))

    def put(self, array: Array, dtype: np.dtype[Any] | None = None) -> Native:
        """Whatever is to be multiplied in any `dtype` is in float64."""
        with self.working():
            return self.xp.asarray(np.array(array, None if dtype is None else float, order="C"), device=self.handle)

    def adopt(self, array: Array) -> Native:
        with self.working():
            return self.xp.asarray(array, device=self.handle)

    def get(self, array: Native) -> Array:
        if compat.is_torch_array(array) or compat.is_cupy_array(array):
            return np.asarray(compat.to_device(array, "cpu"))
        if compat.is_jax_array(array):
            return np.array(array)
        return np.array(compat.to_device(array, self.xp.__array_namespace_info__().default_device()))

    def take(self, values: Any, rows: Index, columns: Index) -> Any:
        for axis, index in enumerate((rows, columns)):
            if isinstance(index, slice):
                index = slice(*index.indices(values.shape[axis]))
                values = values[(EVERY, index) if axis else (index, EVERY)]
            else:
                values = self.xp.take(values, self.put(index), axis=axis)
        return values

    def is_finite(self, array: Native) -> bool:
        return bool(self.xp.all(self.xp.isfinite(array)))

    def squares(self, array: Native, axis: int) -> Native:
        return self.xp.sum(array * array, axis=axis)

    def _on_bands(self, function: Callable[[slice], None], size: int) -> None:
        """Panels spare the products above the diagonal."""
        for panel in split(size, min(8, size // PANEL)):
            function(panel)

    @contextmanager
    def working(self) -> Iterator[None]:
        """With float64 available and this device current, and a clear error if its memory runs out."""
        with ExitStack() as stack:
            if compat.is_jax_namespace(self.xp):
                stack.enter_context(sys.modules["jax"].enable_x64(True))
            elif compat.is_cupy_namespace(self.xp):
                stack.enter_context(self.handle)
            try:
                yield
            except Exception as error:
                if "OutOfMemory" not in type(error).__name__ and "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise TooLargeError(
                    f"The device {self.handle} ran out of memory. Free some, or keep the data on the host and pass "
                    "device=, which streams it through in blocks."
                ) from None


class DeviceBlock(Block):
    device: ArrayDevice
    tile_cells = 2**25  # large enough to hide the cost of starting an operation on a GPU

    def __init__(self, values: Any, weights: Array | None = None, first_row: int = 0) -> None:
        values = values.detach() if compat.is_torch_array(values) else values
        self.device = ArrayDevice.of(values)
        xp = self.device.xp
        if getattr(self.device.handle, "type", None) == "mps":
            raise EigenlensError("Apple GPUs have no float64, which the accuracy contract needs. Pass X.cpu().")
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

    def cost(self) -> Cost:
        # From the data sheets of data-centre cards: 40 TFLOP/s and 2 TB/s, beside a host of several cores.
        n, d = self.shape
        return Cost(n * d * (d / 3000 + 0.15), n * d * (n / 3000 + 0.3), n * d * 0.25, 16)

    def shifted(self, shift: Array, dtype: np.dtype[Any]) -> Native:
        xp, values, there = self.device.xp, self.values, self.device.put(shift, dtype)
        if self.dtype == np.int64 and np.abs(shift).max() > 2.0**50:
            low_bits = values & 2047  # see DenseBlock
            return (xp.astype(values - low_bits, xp.float64) - there) + xp.astype(low_bits, xp.float64)
        # Where the library promotes types, widening and shifting are one pass.
        return (values if self.dtype.kind == "f" else xp.astype(values, xp.float64)) - there
