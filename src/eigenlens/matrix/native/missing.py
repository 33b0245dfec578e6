"""Conditional means and covariances of the missing cells in each row; `methods.missing.imputer` gives the formulas."""

from __future__ import annotations

from .dense import Kernel, Pointer


def conditional() -> Kernel:
    """For each of `rows`, invert the block of `precision` at its gaps. Multiply `pulls` there by that inverse, and
    add the weighted inverse to the lower triangle of `unseen`. `where`, `block` and `work` are scratch space.
    """

    def run(
        rows: Pointer, count: int, d: int, missing: Pointer, weights: Pointer, precision: Pointer,
        where: Pointer, block: Pointer, work: Pointer, pulls: Pointer, unseen: Pointer,
    ) -> None:  # fmt: skip
        for index in range(count):
            row, m = rows[index], 0
            for column in range(d):
                where[m] = column
                m += missing[row * d + column]
            # Grow the inverse by bordering, one gap at a time.
            for new in range(m):
                line = where[new] * d
                pivot = precision[line + where[new]]
                for i in range(new):
                    total = 0.0
                    for j in range(new):
                        total += block[i * m + j] * precision[line + where[j]]
                    work[i] = total
                    pivot -= total * precision[line + where[i]]
                block[new * m + new] = inverse = 1 / pivot
                for i in range(new):
                    scaled = work[i] * inverse
                    block[i * m + new] = block[new * m + i] = -scaled
                    for j in range(new):
                        block[i * m + j] += scaled * work[j]
            for i in range(m):
                work[i] = pulls[row * d + where[i]]
            for i in range(m):
                total = 0.0
                for j in range(m):
                    total += block[i * m + j] * work[j]
                pulls[row * d + where[i]] = total
                for j in range(i + 1):
                    unseen[where[i] * d + where[j]] += weights[row] * block[i * m + j]

    return run
