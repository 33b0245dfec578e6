"""Scores on so few components that they would leave most of a register empty.

The strips run along the data instead, whichever way it lies. Both kernels fill the C-ordered `out` with
`(x - origin) @ b.T + shift`, for `b` of k rows.
"""

from __future__ import annotations

from .dense import Kernel, Pointer, add
from .strips import load, multiply_add, prefetch, store, subtract, summed, zeros

STREAMS = 8  # columns that are read side by side


def along_rows(width: int) -> Kernel:
    """For at least 4 contiguous rows of at least `width` numbers.

    A row's last strip overlaps the one before. `b` has a strip for each, with zeros where a column comes again.
    """

    def run(
        x: Pointer, n: int, d: int, down: int, origin: Pointer, b: Pointer, shift: Pointer, k: int, out: Pointer
    ) -> None:
        zero, padded = zeros(b, width), (d + width - 1) // width * width
        lead = 4 + 256 // d * 4
        for start in range(0, n, 4):
            top = min(start, n - 4)
            for component in range(k):
                first = second = third = fourth = zero
                ahead = (top + lead + component % 2 * 2) * down  # two components fetch four later rows between them
                for j in range(0, d, width):
                    prefetch(x, ahead + j)
                    prefetch(x, ahead + down + j)
                    column = min(j, d - width)
                    at, near = top * down + column, load(origin, column, zero)
                    strip = load(b, component * padded + j, zero)
                    first = multiply_add(first, strip, subtract(load(x, at, zero), near))
                    second = multiply_add(second, strip, subtract(load(x, at + down, zero), near))
                    third = multiply_add(third, strip, subtract(load(x, at + 2 * down, zero), near))
                    fourth = multiply_add(fourth, strip, subtract(load(x, at + 3 * down, zero), near))
                for line, total in enumerate((first, second, third, fourth)):
                    out[(top + line) * k + component] = summed(total) + shift[component]

    return run


def along_columns(width: int, group: int) -> Kernel:
    """For contiguous columns of at least `width` numbers. `sums` holds the scores of a `group` of rows, in columns."""

    def run(
        x: Pointer, n: int, d: int, across: int, origin: Pointer, b: Pointer, shift: Pointer, k: int, sums: Pointer,
        out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(b, width)
        for top in range(0, n, group):
            rows = min(group, n - top)
            for at in range(0, k * group, width):
                store(sums, at, zero)
            for first in range(0, d, STREAMS):
                lead = STREAMS * across if first + STREAMS < d else group - first * across  # to the next columns read
                for row in range(0, rows, width):
                    at = min(top + row, n - width)  # the last strip overlaps the one before
                    for component in range(k):
                        total, ahead = zero, at + lead + component % 2 * width // 2
                        for j in range(first, min(first + STREAMS, d)):
                            prefetch(x, ahead + j * across)
                            prefetch(x, ahead + j * across + width // 4)
                            strip = subtract(load(x, at + j * across, zero), origin[j])
                            total = multiply_add(total, b[component * d + j], strip)
                        add(sums, component * group + row, total)
            for row in range(0, rows, width):
                at = min(top + row, n - width)
                for component in range(k):
                    for lane in range(width):
                        out[(at + lane) * k + component] = sums[component * group + row + lane] + shift[component]

    return run
