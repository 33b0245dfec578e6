"""The steps of kernel PCA."""

from __future__ import annotations

import numbers
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...contract import DOUBLE
from ...errors import EigenlensError, Option
from ...matrix import memory, threads
from ...matrix.block import Block
from ...matrix.moments import Centre
from ...matrix.source import Source
from ...solvers import rank
from ...solvers.problem import Problem, Settings, centre_and_scale
from ...solvers.scaling import Scaling
from ..pca import Fit, _fix_signs
from . import exact, landmarks, width
from .decomposition import KernelDecomposition
from .gram import Gram
from .kernels import Kernel, Linear
from .points import Rows, joined, rows_of
from .recall import Recall
from .sample import draw, weights_of
from .spectrum import Expansion, Solution, Wanted, feature_shape


def fit(source: Source, settings: Settings, kernel: Kernel = Kernel(), n_landmarks: int | None = None) -> Fit:  # noqa: B008
    """The features are always centred. `settings` say whether the columns are too, before the kernel sees them."""
    _check(source, settings, kernel, n_landmarks)
    with threads.job(), source.device.working(), np.errstate(over="ignore", invalid="ignore", under="ignore"):
        # 1. Prepare the columns, and settle the kernel.
        moments = source.moments(cross_products=False)
        problem = centre_and_scale(source, moments, replace(settings, center=settings.center or moments.count < 2))
        kernel, reason = _settled(kernel, source, problem.scaling)
        wanted = Wanted(settings.rule, feature_shape(problem.shape, moments.count))
        # 2. Find the leading eigenvectors of the centred kernel matrix, and scale them to unit length in feature space.
        if n_landmarks is None or n_landmarks >= moments.count:
            rows, weights = _all_rows(source, moments.count, kernel)
            gram, error, judges, drawn = Gram(kernel, problem.scaling, rows), None, None, None
            solution = exact.solve(gram, weights, wanted, source.contract)
            reason += f"; exact, {solution.how}"
        else:
            sample = draw(source, n_landmarks + landmarks.JUDGES)
            gram = Gram(kernel, problem.scaling, sample.rows[:n_landmarks])
            solution = landmarks.solve(source, gram, wanted, source.contract)
            judges, drawn = sample.after(n_landmarks, moments.weight), sample.in_order()
            error = landmarks.measured_error(gram, solution, judges, sample.weights[n_landmarks:])
            reason += f"; from {n_landmarks:,} landmarks, which leave eigenvalues up to about {100 * error:.2g}% low"
        gram.release()
        # 3. Keep k, and relate them to the variables.
        found = _decomposition(gram, solution, wanted, problem, settings, reason)
        return Fit(_with_loadings(replace(found, landmark_error=error, judges=judges, drawn=drawn), source), moments)


def _check(source: Source, settings: Settings, kernel: Kernel, n_landmarks: int | None) -> None:
    for name, rule in rank.NAMED.items():
        if settings.rule.decide is rule.decide:
            raise EigenlensError(
                Option("n_components", name), " judges eigenvalues against those of independent columns, or predicts "
                "cells, and a kernel's features are not columns. Give a count, or a fraction of the variance.",
            )  # fmt: skip
    if n_landmarks is not None:
        if not isinstance(n_landmarks, numbers.Integral) or n_landmarks < 2:
            raise EigenlensError(Option("n_landmarks", n_landmarks), " must be a whole number from 2, such as 1000.")
        if kernel.name == "precomputed":
            raise EigenlensError("A precomputed kernel is whole already. Leave out ", Option("n_landmarks"), ".")
    if kernel.name == "precomputed" and (settings.center or settings.standardize):
        raise EigenlensError("A table holds variables, not a precomputed kernel. Pass the kernel to KernelPCA.")


def _settled(kernel: Kernel, source: Source, scaling: Scaling) -> tuple[Kernel, str]:
    if kernel.gamma is not None or kernel.name != "rbf":
        kernel = replace(kernel, gamma=1 / source.n_columns if kernel.gamma is None else kernel.gamma)
        return kernel, str(kernel)
    if not 1e-120 < np.max(scaling.deviations / scaling.scale) < 1e120:
        raise EigenlensError(
            "The distances between rows are too large or too small to square. Pass ", Option("standardize", True), "."
        )
    sample = draw(source, width.ROWS)
    points = Linear(kernel, scaling).points(sample.rows)
    kernel = replace(kernel, gamma=width.chosen_gamma(points, sample.represented))
    return kernel, f"{kernel}, {width.RULE}"


def _all_rows(source: Source, count: int, kernel: Kernel) -> tuple[Rows, Array]:
    """Those of positive weight, unless each is also a column."""
    if kernel.name not in ("linear", "cosine", "precomputed"):  # the least that it could take, before they are read
        exact.require_time(3e-9 * count**2 / threads.count(), count)
    parts, weights, size = [], [], 0
    for block in source.blocks():
        size += 32 * block.cells
        memory.require(size, "Exact kernel PCA of these rows", "Approximate it with landmarks.")
        rows, own = rows_of(block), weights_of(block)
        is_kept = slice(None) if own.all() or kernel.name == "precomputed" else np.flatnonzero(own)
        parts.append(rows[is_kept])
        weights.append(own[is_kept])
    rows = joined(parts)
    if kernel.name == "precomputed" and rows.shape[0] != rows.shape[1]:
        raise EigenlensError(f"A precomputed kernel must be a square matrix, and this has the shape {rows.shape}.")
    return rows, np.concatenate(weights)


def _decomposition(
    gram: Gram, solution: Solution, wanted: Wanted, problem: Problem, settings: Settings, reason: str
) -> KernelDecomposition:
    values, trace, (coefficients, offsets, mean, mean_square), fitted, is_complete, _ = solution
    moments, k = problem.moments, wanted.decide(values, trace)
    if settings.center and not trace:
        raise EigenlensError("The kernel is the same for every pair of rows. Pass another ", Option("gamma"), ".")
    if not wanted.is_fixed or settings.rule.decide is rank.EVERYTHING.decide:
        k = min(k, int(np.count_nonzero(values)))
    elif k > gram.n:
        raise EigenlensError(
            Option("n_components", k), f" is more than the {gram.n:,} landmarks. Ask for fewer, or pass a larger ",
            Option("n_landmarks"), ".",
        )  # fmt: skip

    def first(columns: Array, count: int = k) -> Array:
        """Those past the rank are zero."""
        columns = columns[..., :count]
        return np.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, count - columns.shape[-1])])

    recall = None
    if fitted is not None and not (gram.is_given or gram.space.is_linear):
        recall = Recall.of(gram.rows, np.column_stack([first(fitted[:, :-1]), fitted[:, -1]]))
    deviation = float(trace / (moments.weight - settings.ddof)) ** 0.5 or 1.0
    ratios = first(values, max(k, len(values))) / (trace or 1.0)
    return KernelDecomposition(
        problem.scaling, np.zeros((k, gram.d)), ratios, deviation, moments.count, moments.weight, settings.ddof,
        problem.contract, "kernel", reason, gram,
        Expansion(first(coefficients), first(offsets), mean, mean_square), np.zeros(k), is_complete, recall,
    )  # fmt: skip


def _with_loadings(found: KernelDecomposition, source: Source) -> KernelDecomposition:
    """The covariances of the prepared columns with the scores. Their signs are set as plain PCA sets them."""
    scaling, project = found.scaling, found.projector(DOUBLE.dtype, whiten=True)
    if not found.k:
        return found
    centre = Centre(scaling.mean, np.zeros(found.d)).with_least_shift(scaling.deviations)

    def products(block: Block) -> Array:
        scores = block.device.get(project(block, None)) * weights_of(block)[:, None]
        return block.transposed_product(centre, scores, DOUBLE.dtype)

    loadings = source.reduce(products, 8 * found.components.size).T
    loadings *= found.distance_factors / (found.weight - found.ddof)
    lengths = np.linalg.norm(loadings, axis=1)
    components = loadings / np.where(lengths > 0, lengths, 1)[:, None]
    signed = components.copy()
    _fix_signs(signed, 10 * found.contract.rounding)
    found = replace(found, components=components.astype(found.contract.dtype), loading_lengths=lengths)
    return found.flipped(np.einsum("ij,ij->i", signed, components) < 0)
