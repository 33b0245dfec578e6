"""Products of dense rows, built on one register tile. Arrays are flat pointers, with strides in elements.

Each public function takes compile-time constants and returns the function to compile.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit

from .calls import INTEGER_NORM
from .simd import TRANSPOSED_ROWS, load, multiply_add, prefetch, round_pairs, store, store_transposed, widen, zeros

Kernel = Callable[..., None]
Pointer = Any
inline: Callable[[Any], Any] = njit(error_model="numpy", forceinline=True)


@inline
def _tile(a: Pointer, at: int, across: int, down: int, b: Pointer, start: int, step: int, depth: int, zero: Any) -> Any:
    """Four vectors: vector i sums `a[at + i * across + p * down] * b[start + p * step:]` over p."""
    first = second = third = fourth = zero
    for _ in range(depth):
        vector = load(b, start, zero)
        first = multiply_add(first, a[at], vector)
        second = multiply_add(second, a[at + across], vector)
        third = multiply_add(third, a[at + 2 * across], vector)
        fourth = multiply_add(fourth, a[at + 3 * across], vector)
        at += down
        start += step
    return first, second, third, fourth


@inline
def _shift(
    x: Pointer, n: int, d: int, down: int, across: int, top: int, rows: int, first: int, shift: Pointer,
    panel: Pointer, start: int, width: int, zero: Any,
) -> None:  # fmt: skip
    """Copy `rows` rows and `width` columns, less their shift, into a panel. Any past the last column hold junk."""
    at, columns, shifts, done = top * down + first * across, min(width, d - first), load(shift, first, zero), 0
    may_read_on = down == d and top + rows + width <= n  # into the next rows, but never past the array's end
    if across == 1 and (columns == width or may_read_on):
        for row in range(rows):
            store(panel, start + row * width, multiply_add(load(x, at + row * down, zero), -1.0, shifts))
        return
    while down == 1 and done + TRANSPOSED_ROWS <= rows:
        store_transposed(panel, start + done * width, x, at + done, across, columns, shifts)
        done += TRANSPOSED_ROWS
    for column in range(columns):
        for row in range(done, rows):
            panel[start + row * width + column] = x[at + row * down + column * across] - shift[first + column]


@inline
def _shift_columns(
    x: Pointer, top: int, across: int, rows: int, d: int, shift: Pointer, out: Pointer, pitch: int
) -> None:
    """Copy a run of `rows` from each contiguous column, less its shift, and fetch the next run."""
    for column in range(d):
        at, mine = top + column * across, shift[column]
        for ahead in range(0, pitch, 8):
            prefetch(x, at + pitch + ahead)
        for row in range(rows):
            out[column * pitch + row] = x[at + row] - mine


@inline
def _add_sums(panel: Pointer, start: int, rows: int, width: int, sums: Pointer, first: int, zero: Any) -> Any:
    """Add a panel's column sums to `sums[first:]`, and return its sums of squares."""
    total = squares = zero
    for row in range(rows):
        vector = load(panel, start + row * width, zero)
        total, squares = multiply_add(total, 1.0, vector), multiply_add(squares, vector, vector)
    add(sums, first, widen(total))
    return squares


@inline
def add(out: Pointer, at: int, vector: Any) -> None:
    store(out, at, multiply_add(load(out, at, vector), 1.0, vector))


@inline
def next_random(state: int) -> int:
    """The next of a sequence of 31-bit numbers, whose high bits look random."""
    return (state * 1103515245 + 12345) & 0x7FFFFFFF


def column_squares(width: int, depth: int) -> Kernel:
    """Add the column sums of B and of B squared, where B is x less its shift."""

    def run(
        x: Pointer, n: int, d: int, down: int, across: int, shift: Pointer, panel: Pointer, sums: Pointer, out: Pointer
    ) -> None:
        zero = zeros(panel, width)
        for top in range(0, n, depth):
            rows = min(depth, n - top)
            for j in range(0, d, width):
                _shift(x, n, d, down, across, top, rows, j, shift, panel, 0, width, zero)
                add(out, j, widen(_add_sums(panel, 0, rows, width, sums, j, zero)))

    return run


def scatter(width: int, depth: int) -> Kernel:
    """Add the lower triangle of B'B from row `first` down, and B's column sums, where B is x less its shift.

    `depth` rows at a time are copied into `panels` of `width` columns, a multiple of four. `out`, whose rows are
    `pitch` apart, and the vectors are padded to match.
    """

    def run(
        x: Pointer, n: int, d: int, down: int, across: int, shift: Pointer, panels: Pointer, sums: Pointer,
        first: int, pitch: int, out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(panels, width)
        for top in range(0, n, depth):
            rows = min(depth, n - top)
            for j in range(0, d, width):
                _shift(x, n, d, down, across, top, rows, j, shift, panels, j * depth, width, zero)
                _add_sums(panels, j * depth, rows, width, sums, j, zero)
            ahead, end = (top + depth) * down, (top + 2 * depth) * down
            for i in range(first, d, 4):
                at = i // width * width * depth + i % width
                for j in range(0, i + 1, width):
                    for _ in range(16):
                        if ahead < end:
                            prefetch(x, ahead)
                            ahead += 8
                    for line, vector in enumerate(_tile(panels, at, 1, width, panels, j * depth, width, rows, zero)):
                        add(out, (i + line) * pitch + j, widen(vector))

    return run


def integer_scatter(width: int, depth: int, exact: int) -> Kernel:
    """`scatter` in 16-bit integers, which multiply twice as fast as float32.

    8-bit input with a whole-number shift is `exact`. Otherwise each column of each `depth` rows is scaled to a fixed
    norm and rounded at random, by the uniform numbers in `dither`. That leaves an unbiased error whose variance follows
    from `fourth`, the sum of those norms to the fourth power.
    """

    def run(
        x: Pointer, n: int, d: int, down: int, across: int, shift: Pointer, panel: Pointer, pairs: Pointer,
        dither: Pointer, scales: Pointer, units: Pointer, fourth: Pointer, sums: Pointer,
        first: int, pitch: int, out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(panel, width)
        wide, whole, half, state = widen(zero), zeros(pairs, width), depth // 2, 1
        for top in range(0, n, depth):
            rows = min(depth, n - top)
            for j in range(0, d, width):
                if rows < depth:
                    for row in range(depth):
                        store(panel, row * width, zero)
                _shift(x, n, d, down, across, top, rows, j, shift, panel, 0, width, zero)
                store(units, j, _add_sums(panel, 0, rows, width, sums, j, zero))
                for column in range(width):
                    square = units[j + column]
                    fourth[j + column] += square * square
                    scales[column] = 1.0 if exact or square == 0 else INTEGER_NORM / square**0.5
                    units[j + column] = (1.0 if square else 0.0) / scales[column]
                scale = load(scales, 0, zero)
                for row in range(half):
                    state = next_random(state)
                    low = zero if exact else load(dither, state >> 20, zero)
                    high = zero if exact else load(dither, (state >> 9) & 2047, zero)
                    low = multiply_add(low, scale, load(panel, 2 * row * width, zero))
                    high = multiply_add(high, scale, load(panel, (2 * row + 1) * width, zero))
                    store(pairs, j * half + row * width, round_pairs(low, high))
            ahead, end = (top + depth) * down, (top + 2 * depth) * down
            for band in range(first, d, width):
                for j in range(0, band + 1, width):
                    for i in range(band, min(band + width, d), 4):
                        for line in range(4):
                            for part in range(0, width, 8):
                                prefetch(out, (i + line) * pitch + j + part)
                        for _ in range(4):
                            if ahead < end:
                                prefetch(x, ahead)
                                ahead += 16
                        tile = _tile(pairs, band * half + i - band, 1, width, pairs, j * half, width, half, whole)
                        for line, vector in enumerate(tile):
                            cell = (i + line) * pitch + j
                            scaled = multiply_add(wide, units[i + line], widen(vector))
                            store(out, cell, multiply_add(load(out, cell, wide), scaled, load(units, j, wide)))

    return run


@inline
def _multiply(
    a: Pointer, at: int, m: int, depth: int, down: int, across: int, step: int, b: Pointer, out: Pointer, width: int,
    zero: Any, later: Pointer, ahead: int, end: int,
) -> None:  # fmt: skip
    """Add `a @ b` to `out`, `step` of the depth at a time, while `later[ahead:end]` is fetched into the cache."""
    for part in range((depth + step - 1) // step):
        start, length = part * step, min(step, depth - part * step)
        for i in range(0, m - 3, 4):
            for _ in range(4 * length // width):
                if ahead < end:
                    prefetch(later, ahead)
                    ahead += width
            if down == 1 and not end and i % 8 == 0:  # more streams than the processor follows by itself
                for line in range(start, start + length):
                    prefetch(a, at + i + line * across + 96)
            tile = _tile(a, at + i * down + start * across, down, across, b, start * width, width, length, zero)
            for line, vector in enumerate(tile):
                add(out, (i + line) * width, vector)
        for i in range(m - m % 4, m):
            add(
                out,
                i * width,
                _tile(a, at + i * down + start * across, 0, across, b, start * width, width, length, zero)[0],
            )


def multiply(width: int) -> Kernel:
    """Add `a @ b` to `out`, for `a` of m x depth with any strides and `b` of `width` columns."""

    def run(a: Pointer, m: int, depth: int, down: int, across: int, step: int, b: Pointer, out: Pointer) -> None:
        _multiply(a, 0, m, depth, down, across, step, b, out, width, zeros(b, width), a, 0, 0)

    return run


def affine(width: int, copies: int, group: int) -> Kernel:
    """`out = B @ b + addend` with k columns, where B is x less its shift; x itself unless the kernel `copies`.

    With a `group`, x has contiguous columns, and so many rows of them are copied at a time. `b` is in panels of `width`
    columns. Every result is also added into `check`, which so shows whether all are finite.
    """

    def run(
        x: Pointer, n: int, d: int, down: int, across: int, shift: Pointer, copy: Pointer, b: Pointer, addend: Pointer,
        k: int, spare: Pointer, check: Pointer, out: Pointer,
    ) -> None:  # fmt: skip
        zero = total = zeros(b, width)
        for top in range(0, n, 4):
            rows = min(4, n - top)
            for ahead in range(0, 4 * d if across == 1 else 0, 8):
                prefetch(x, (top + 8) * down + ahead)
            if group:
                if top % group == 0:
                    _shift_columns(x, top, across, min(group, n - top), d, shift, copy, group)
            elif copies or rows < 4:
                for row in range(rows):
                    for column in range(d):
                        copy[row * d + column] = x[(top + row) * down + column * across] - shift[column]
            for panel in range((k + width - 1) // width):
                j = (k - 1) // width * width - panel * width  # last first: its spare lanes spill into the next row
                if group:
                    tile = _tile(copy, top % group, 1, group, b, j * d, width, d, zero)
                elif copies or rows < 4:
                    tile = _tile(copy, 0, d, 1, b, j * d, width, d, zero)
                else:
                    tile = _tile(x, top * down, down, across, b, j * d, width, d, zero)
                for line, vector in enumerate(tile):
                    result, at = multiply_add(load(addend, j, zero), 1.0, vector), (top + line) * k + j
                    total = multiply_add(total, 0.0, result)
                    if at + width <= n * k:
                        store(out, at, result)
                    elif line < rows:
                        store(spare, 0, result)
                        for lane in range(min(width, k - j)):
                            out[at + lane] = spare[lane]
        store(check, 0, total)

    return run


def normal_product(width: int, group: int, copies: int) -> Kernel:
    """Add `B' T` to `out` and T's column sums to `sums`, for `T = weights * (B @ b - addend)` and B = x less its shift.

    Both products are taken of `group` rows while they are in the cache. B is x itself unless the kernel `copies`.
    """

    def run(
        x: Pointer, n: int, d: int, down: int, shift: Pointer, copy: Pointer, pitch: int,
        b: Pointer, addend: Pointer, weights: Pointer, scores: Pointer, sums: Pointer, out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(b, width)
        for top in range(0, n, group):
            rows = min(group, n - top)
            for row in range(rows):
                store(scores, row * width, multiply_add(zero, -1.0, load(addend, 0, zero)))
                if copies:
                    for column in range(d):
                        copy[row * pitch + column] = x[(top + row) * down + column] - shift[column]
            if copies:
                _multiply(copy, 0, rows, d, pitch, 1, 256, b, scores, width, zero, x, 0, 0)
            else:
                _multiply(x, top * down, rows, d, down, 1, 256, b, scores, width, zero, x, 0, 0)
            for row in range(rows):
                vector = multiply_add(zero, weights[top + row], load(scores, row * width, zero))
                store(scores, row * width, vector)
                add(sums, 0, widen(vector))
            ahead, end = (top + group) * down, (top + 2 * group) * down
            if copies:
                _multiply(copy, 0, d, rows, 1, pitch, group, scores, out, width, zero, x, ahead, end)
            else:
                _multiply(x, top * down, d, rows, 1, down, group, scores, out, width, zero, x, ahead, end)

    return run
