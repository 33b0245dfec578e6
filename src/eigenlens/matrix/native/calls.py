"""The dense kernels as NumPy functions: sizes, padding and scratch space."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...arrays import Array
from ...contract import SHORT_RUN
from .. import threads
from .loader import kernel, processor_features, vector_bytes

READABLE = frozenset(map(np.dtype, ["float64", "float32", "uint8", "int8"]))
INTEGER_DEPTH = 256  # rows that share a scale
GROUP = 16  # rows that `normal_product` holds in the cache
COLUMN_RUN = 112  # rows that `affine` copies from a column at once: an odd number of float32 cache lines
AFFINE_CELLS = 2**15  # of the operand of `affine`, which must stay in the cache
SUMMED_AT_ONCE = 4096  # rows; longer float32 sums lose too much
# A column of this norm, plus one unit of rounding per row, fits int16 and keeps every product within int32.
INTEGER_NORM = 32_700.0
DITHER_VALUES = 2048


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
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
    out[..., :length] = values
    return out


def can_read(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in READABLE and x.flags.aligned


def integers_are_faster() -> bool:
    """Whether the processor has a wide multiply-add of 16-bit pairs."""
    return "avx2" in processor_features()


def _layout(x: Array) -> tuple[Any, ...]:
    return (x, *x.shape, *(stride // x.itemsize for stride in x.strides))


def column_squares(x: Array, shift: Array, dtype: Any) -> tuple[Array, Array]:
    """Column sums of `x - shift` and of its square."""
    width, depth = 2 * lanes(dtype), 16 if x.strides[1] == x.itemsize else 256
    shifts = padded(shift, width, dtype)
    sums, squares = aligned_zeros((2, len(shifts)), float)
    kernel("dense.column_squares", width, depth)(
        *_layout(x), shifts, aligned_zeros(width * depth, dtype), sums, squares
    )
    return sums[: len(shift)], squares[: len(shift)]


class Scatter:
    """Adds up the column sums of `x - shift`, and its cross products, over any number of arrays."""

    def __init__(self, d: int, dtype: Any, integers: bool) -> None:
        self.d, self.dtype, self.integers = d, dtype, integers
        unit = max(4, lanes(dtype))  # a tile reads four adjacent columns of one panel
        # Wide panels keep more sums in flight, but waste more on padding and on the diagonal.
        self.width = unit * (2 if integers else min(3, 1 + d // (4 * unit)))
        self.sums, self.fourth = padded(np.zeros((2, d)), self.width, float)
        self.depth = SHORT_RUN * (1 if len(self.sums) < 256 else 2)  # rows in each sum of floats
        self.products = aligned_zeros((len(self.sums),) * 2, float)

    def add(self, x: Array, shift: Array, whole_numbers: bool) -> None:
        """Threads share out bands of the rows of the result."""
        width, shifts = self.width, padded(shift, self.width, self.dtype)

        def add_band(band: slice) -> None:
            columns, is_last = -(-band.stop // width) * width, band.stop == self.d
            sums, fourth = (self.sums, self.fourth) if is_last else aligned_zeros((2, columns), float)
            start, end = (*_layout(x[:, : band.stop]), shifts), (sums, band.start, len(self.products), self.products)
            if not self.integers:
                kernel("dense.scatter", width, self.depth)(
                    *start, aligned_zeros(columns * self.depth, self.dtype), *end
                )
                return
            panel, pairs = aligned_zeros(width * INTEGER_DEPTH, "f4"), aligned_zeros(columns * INTEGER_DEPTH // 2, "i4")
            dither = np.random.default_rng(0).random(DITHER_VALUES + width, np.float32)
            scratch = (panel, pairs, dither, aligned_zeros(width, "f4"), aligned_zeros(columns, float), fourth)
            kernel("dense.integer_scatter", width, INTEGER_DEPTH, whole_numbers)(*start, *scratch, *end)

        threads.run(add_band, threads.triangle_bands(self.d, width))

    def result(self) -> tuple[Array, Array]:
        """The sums, and the lower triangle of the cross products."""
        return self.sums[: self.d], self.products[: self.d, : self.d]

    def rounding_error(self) -> float:
        """The standard deviation of what rounding to integers did to an entry, relative to the diagonal.

        Each of an entry's two factors is off by a variance of at most 1/4 of a unit, which gives the 0.71.
        """
        squares = self.products.diagonal()[: self.d]
        varying = squares > 0
        return (
            0.71 * float(np.max(np.sqrt(self.fourth[: self.d][varying]) / squares[varying], initial=0)) / INTEGER_NORM
        )


def multiply(a: Array, b: Array) -> Array:
    """`a @ b` for a thin b. Unlike BLAS, the kernel reads `a` where it lies."""
    k, b = b.shape[1], in_registers(b, a.dtype)
    _, m, depth, down, across = _layout(a)
    out = aligned_zeros((m, b.shape[1]), b.dtype)
    # Walking across memory, read a few lines at a time; a power-of-two stride leaves the cache room for fewer.
    step = 512 if abs(across) <= abs(down) else 8 if a.strides[1] % 2048 == 0 else 32
    kernel("dense.multiply", b.shape[1])(a, m, depth, down, across, step, b, out)
    return out[:, :k]


def affine(x: Array, shift: Array, b: Array, addend: Array, out: Array) -> bool:
    """Fill the C-ordered `out` with `(x - shift) @ b + addend`. Returns whether all of it is finite."""
    (d, k), dtype = b.shape, out.dtype
    width = lanes(dtype) * min(3, -(-k // lanes(dtype)))
    panels = aligned_zeros((-(-k // width), d, width), dtype)
    panels[:] = padded(b, width, dtype).reshape(d, -1, width).transpose(1, 0, 2)
    copies, (spare, check) = bool(x.dtype != dtype or shift.any()), aligned_zeros((2, width), dtype)
    group = COLUMN_RUN if x.strides[0] == x.itemsize and d > 1 else 0
    operands = (shift.astype(dtype), aligned_zeros(max(4, group) * d, dtype), panels, padded(addend, width, dtype))
    kernel("dense.affine", width, copies or bool(group), group)(*_layout(x), *operands, k, spare, check, out)
    return not check.any()


def fits_panels(n: int, d: int, k: int) -> bool:
    """Whether `affine` can hold its operand in the cache, and has enough rows to pay for laying it out."""
    return d * k <= AFFINE_CELLS and n > d


def normal_product(x: Array, shift: Array, b: Array, addend: Array, weights: Array | None) -> tuple[Array, Array]:
    """`B.T @ T` and T's column sums, for `B = x - shift` and `T = weights * (B @ b - addend)`.

    Each row of `x` is contiguous, and `b` is thin.
    """
    k, b, addend = b.shape[1], in_registers(b, b.dtype), in_registers(addend, b.dtype)
    (n, d), width, dtype = x.shape, b.shape[1], b.dtype
    copies = bool(x.dtype != dtype or shift.any() or x.strides[0] % 2048 == 0)
    pitch = (d + 15) // 32 * 32 + 16  # an odd number of cache lines, so that rows do not evict each other
    copy, scores = aligned_zeros(GROUP * pitch * copies, dtype), aligned_zeros(GROUP * width, dtype)
    run, shift = kernel("dense.normal_product", width, GROUP, copies), shift.astype(dtype)
    each = np.ones(n, dtype) if weights is None else weights.astype(dtype)
    total, sums = np.zeros((d, width)), np.zeros(width)
    for top in range(0, n, SUMMED_AT_ONCE):
        rows, out = x[top : top + SUMMED_AT_ONCE], aligned_zeros((d, width), dtype)
        run(*_layout(rows)[:4], shift, copy, pitch, b, addend, each[top:], scores, sums, out)
        total += out
    return total[:, :k], sums[:k]


def is_thin(b: Array) -> bool:
    """Whether a row of `b` fits the register tile. BLAS is quicker with a single vector."""
    return 1 < b.shape[1] <= 3 * lanes(b.dtype)


def in_registers(b: Array, dtype: Any) -> Array:
    """`b`, its rows padded to whole registers or, if they are shorter, to a power of two."""
    return padded(b, min(1 << max(1, b.shape[-1] - 1).bit_length(), lanes(dtype)), dtype)
