"""The dense kernels as NumPy functions: sizes, padding and scratch space."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import narrow
from ..contract import SHORT_RUN
from ..types import Array, is_finite
from .loader import kernel, processor_features, vector_bytes

READABLE = frozenset(map(np.dtype, ["float64", "float32", "uint8", "int8"]))
INTEGER_DEPTH = 256  # rows that share a scale
GROUP = 16  # rows that `normal_product` holds in the cache
COLUMN_RUN = 112  # rows that `affine` copies from a column at once: an odd number of float32 cache lines
AFFINE_CELLS = 2**15  # of the operand of `affine`, which must stay in the cache
FEW_GROUP = 2048  # rows whose few scores stay in the cache while their columns are read
SUMMED_AT_ONCE = 4096  # rows; longer float32 sums lose too much
# A column of this norm, plus one unit of rounding per row, fits int16 and keeps every product within int32.
INTEGER_NORM = 32_700.0
DITHER_VALUES = 2048
_ABOVE = ~np.tri(128, dtype=bool)


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no strip straddles two."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def lanes(dtype: Any) -> int:
    return vector_bytes() // int(np.dtype(dtype).itemsize)


def padded(values: Array, multiple: int, dtype: Any) -> Array:
    """An aligned copy, its last axis filled with zeros up to a multiple."""
    *rest, length = values.shape
    out = aligned_zeros((*rest, -(-length // multiple) * multiple), dtype)
    narrow.assign(out[..., :length], values)
    return out


def can_read(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in READABLE and x.flags.aligned


def integers_are_faster() -> bool:
    """Whether the processor has a wide multiply-add of 16-bit pairs."""
    return "avx2" in processor_features()


def _layout(x: Array) -> tuple[Any, ...]:
    return (x, *x.shape, *(stride // x.itemsize for stride in x.strides))


def mirrored(lower: Array) -> Array:
    """The symmetric matrix with this lower triangle, in place."""
    for start in range(0, len(lower), 128):
        end = start + 128
        corner = lower[start:end, start:end]
        np.copyto(corner, corner.T, where=_ABOVE[: len(corner), : len(corner)])
        lower[start:end, end:] = lower[end:, start:end].T
    return lower


def column_squares(x: Array, origin: Array, dtype: Any) -> tuple[Array, Array]:
    """Column sums of `x - origin` and of its square."""
    width, depth = 2 * lanes(dtype), 16 if x.strides[1] == x.itemsize else 256
    shift = padded(origin, width, dtype)
    sums, squares = aligned_zeros((2, len(shift)), float)
    kernel("dense.column_squares", width, depth)(*_layout(x), shift, aligned_zeros(width * depth, dtype), sums, squares)
    return sums[: len(origin)], squares[: len(origin)]


class Scatter:
    """Adds up the column sums of `x - origin`, and its cross products, over any number of arrays."""

    def __init__(self, d: int, dtype: Any, integers: bool) -> None:
        self.d, self.dtype, self.integers = d, dtype, integers
        unit = max(4, lanes(dtype))  # a tile reads four adjacent columns of one panel
        # Wide panels keep more sums in flight, but waste more on padding and on the diagonal.
        self.width = unit * (2 if integers else min(3, 1 + d // (4 * unit)))
        self.sums, self.fourth = padded(np.zeros((2, d)), self.width, float)
        self.depth = SHORT_RUN * (1 if len(self.sums) < 256 else 2)  # rows in each sum of floats
        self.products = aligned_zeros((len(self.sums),) * 2, float)

    def add(self, x: Array, origin: Array, whole_numbers: bool) -> None:
        width, columns = self.width, len(self.sums)
        start = (*_layout(x), padded(origin, width, self.dtype))
        if not self.integers:
            panels = aligned_zeros(columns * self.depth, self.dtype)
            kernel("dense.scatter", width, self.depth)(*start, panels, self.sums, self.products)
            return
        panel, pairs = aligned_zeros(width * INTEGER_DEPTH, "f4"), aligned_zeros(columns * INTEGER_DEPTH // 2, "i4")
        dither = np.random.default_rng(0).random(DITHER_VALUES + width, np.float32)
        scratch = (panel, pairs, dither, aligned_zeros(width, "f4"), aligned_zeros(columns, float))
        run = kernel("dense.integer_scatter", width, INTEGER_DEPTH, whole_numbers)
        run(*start, *scratch, self.fourth, self.sums, self.products)

    def result(self) -> tuple[Array, Array]:
        return self.sums[: self.d], mirrored(self.products[: self.d, : self.d])

    def rounding_error(self) -> float:
        """The standard deviation of what rounding to integers did to an entry, as a share of the diagonal.

        Each of an entry's two factors is off by a variance of at most 1/4 of a unit, which gives the 0.71.
        """
        squares = self.products.diagonal()[: self.d]
        varying = squares > 0
        return (
            0.71 * float(np.max(np.sqrt(self.fourth[: self.d][varying]) / squares[varying], initial=0)) / INTEGER_NORM
        )


def multiply(a: Array, b: Array) -> Array:
    """`a @ b` for a thin b, `in_registers`. Unlike BLAS, the kernel reads `a` where it lies."""
    _, m, depth, down, across = _layout(a)
    out = aligned_zeros((m, b.shape[1]), b.dtype)
    # Walking across memory, read a few lines at a time; a power-of-two stride leaves the cache room for fewer.
    step = 512 if abs(across) <= abs(down) else 8 if a.strides[1] % 2048 == 0 else 32
    kernel("dense.multiply", b.shape[1])(a, m, depth, down, across, step, b, out)
    return out


def affine(x: Array, origin: Array, b: Array, shift: Array, out: Array) -> bool:
    """Fill the C-ordered `out` with `(x - origin) @ b + shift`. Returns whether all of it is finite."""
    (d, k), dtype = b.shape, out.dtype
    if is_few(x, origin, k, dtype):
        _few_scores(x, origin.astype(dtype), b, shift.astype(dtype), out)
        return is_finite(out)
    width = lanes(dtype) * min(3, -(-k // lanes(dtype)))
    panels = aligned_zeros((-(-k // width), d, width), dtype)
    panels[:] = padded(b, width, dtype).reshape(d, -1, width).transpose(1, 0, 2)
    copies, (spare, check) = bool(x.dtype != dtype or origin.any()), aligned_zeros((2, width), dtype)
    group = COLUMN_RUN if x.strides[0] == x.itemsize and d > 1 else 0
    operands = (origin.astype(dtype), aligned_zeros(max(4, group) * d, dtype), panels, padded(shift, width, dtype))
    kernel("dense.affine", width, copies or bool(group), group)(*_layout(x), *operands, k, spare, check, out)
    return not check.any()


def fits_panels(n: int, d: int, k: int) -> bool:
    """Whether `affine` can hold its operand in the cache, and has enough rows to pay for laying it out."""
    return d * k <= AFFINE_CELLS and n > d


def is_few(x: Array, origin: Array, k: int, dtype: Any) -> bool:
    """Whether `affine` takes fewer steps with strips along the rows or columns of `x` than along its k results."""
    (n, d), width = x.shape, lanes(dtype)
    saves_copy = not fits_panels(n, d, k) and bool(origin.any())  # a shifted one for BLAS, which is slow by columns
    if x.strides[1] == x.itemsize:
        return n >= 4 and d >= width and k * (2.2 * d / width + 4) < d * (1.5 if saves_copy else 1)
    return x.strides[0] == x.itemsize and n >= 4 * width and k * (2.2 * d / width + 1) < d * (4 if saves_copy else 1)


def _few_scores(x: Array, origin: Array, b: Array, shift: Array, out: Array) -> None:
    (_, n, d, down, across), k, dtype = _layout(x), b.shape[1], out.dtype
    width = lanes(dtype)
    if across == 1:
        strips, whole = aligned_zeros((k, d + -d % width), dtype), d - d % width
        strips[:, :whole], strips[:, whole + -d % width :] = b[:whole].T, b[whole:].T
        kernel("few.along_rows", width)(x, n, d, down, origin, strips, shift, k, out)
    else:
        run, sums = kernel("few.along_columns", 4 * width, FEW_GROUP), aligned_zeros(k * FEW_GROUP, dtype)
        run(x, n, d, across, origin, np.ascontiguousarray(b.T, dtype), shift, k, sums, out)


def normal_product(x: Array, origin: Array, b: Array, shift: Array, weights: Array | None) -> tuple[Array, Array]:
    """`B.T @ T` and T's column sums, for `B = x - origin` and `T = weights * (B @ b - shift)`.

    Each row of `x` is contiguous, and `b` and `shift` are thin and `in_registers`.
    """
    (n, d), width, dtype = x.shape, b.shape[1], b.dtype
    copies = bool(x.dtype != dtype or origin.any() or x.strides[0] % 2048 == 0)
    pitch = (d + 15) // 32 * 32 + 16  # an odd number of cache lines, so that rows do not evict each other
    copy, scores = aligned_zeros(GROUP * pitch * copies, dtype), aligned_zeros(GROUP * width, dtype)
    run, origin = kernel("dense.normal_product", width, GROUP, copies), origin.astype(dtype)
    each = np.ones(n, dtype) if weights is None else weights.astype(dtype)
    total, sums = np.zeros((d, width)), np.zeros(width)
    for top in range(0, n, SUMMED_AT_ONCE):
        rows, out = x[top : top + SUMMED_AT_ONCE], aligned_zeros((d, width), dtype)
        run(*_layout(rows)[:4], origin, copy, pitch, b, shift, each[top:], scores, sums, out)
        total += out
    return total, sums


def is_thin(b: Array) -> bool:
    """Whether a row of `b` fits the register tile. BLAS is quicker with a single vector."""
    return 1 < b.shape[1] <= 3 * lanes(b.dtype)


def in_registers(b: Array, dtype: Any) -> Array:
    """`b`, its rows padded to whole registers or, if they are shorter, to a power of two."""
    return padded(b, min(1 << max(1, b.shape[-1] - 1).bit_length(), lanes(dtype)), dtype)
