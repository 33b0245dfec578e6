"""Variational Bayesian PCA of a table with gaps (Ilin and Raiko, 2010), with a noise variance for each column.

A standardised cell is its row's scores times its column's loadings, plus noise. Both have normal posteriors, and each
round updates one given the other. The loadings' prior is learnt too, which shrinks away the components that the rows do
not support. Each row's last score is the constant 1, so each column's last loading is its mean.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...matrix import threads
from ...matrix.dense import DenseBlock
from ...matrix.in_memory import InMemory
from ...solvers.problem import Settings
from ...solvers.rank import fixed
from ..decomposition import Decomposition
from ..pca import fit

TOLERANCE, MOST_ROUNDS = 1e-3, 200
MOST_RANK, SPARE_RANK = 40, 4  # spare components start below the noise of the table filled with means
POOLING = 5.0  # rows' worth of belief that a column's noise is the typical column's
LEAST_NOISE = 1e-12


class Posterior(NamedTuple):
    mean: Array
    loadings: Array  # d x rank, shrunk as much as their uncertainty shrinks a row's scores
    noise: Array
    scoring: Array  # d x rank: takes a filled, centred row to its scores
    doubts: Array  # the standard deviations of the loadings, and then of the mean
    spread: Array  # that of a gap about its estimate, were those known


class _Loadings(NamedTuple):
    means: Array  # d x (rank + 1)
    covariances: Array
    noise: Array

    @property
    def squares(self) -> Array:
        return self.means[:, :, None] * self.means[:, None, :] + self.covariances


def posterior(cells: Array, seen: Array, weights: Array) -> Posterior:
    """`cells` are standardised, with zeros at the gaps; `seen` is 1 elsewhere; `weights` average 1."""
    (n, d), counts = cells.shape, weights @ seen
    most = max(1, min(n - 2, d - 1, MOST_RANK, int((2**25 / max(n, d)) ** 0.5)))
    guess = fit(InMemory(DenseBlock(cells.astype("f4"))), Settings(fixed(most), ddof=0)).decomposition
    rank = SPARE_RANK + above_noise(guess.variance_ratios[:most], n, d, margin=2)  # unequal noise spreads further
    while True:
        loadings, doubt = _settled(cells, seen, weights, _start(guess.leading(min(rank, most)), counts / n))
        sure = np.sum(loadings.means**2, axis=0) > 3 * np.einsum("jaa->a", loadings.covariances)
        if rank >= most or np.count_nonzero(sure[:-1]) < rank - 1:
            break
        rank *= 2  # even the spare components were real, so there may be more

    axes, unsure = loadings.means[:, :-1], loadings.covariances
    spread = loadings.noise + np.sum(axes @ doubt * axes, axis=1)
    precision = np.eye(axes.shape[1]) + np.tensordot(counts / n / loadings.noise, unsure[:, :-1, :-1], 1)
    shrunk = np.linalg.solve(np.linalg.cholesky(precision), axes.T).T
    weighed = axes / loadings.noise[:, None]
    scoring = weighed @ np.linalg.inv(np.eye(axes.shape[1]) + axes.T @ weighed)
    doubts = unsure.diagonal(0, 1, 2) ** 0.5
    return Posterior(loadings.means[:, -1], shrunk, loadings.noise, scoring, doubts, spread**0.5)


def _settled(cells: Array, seen: Array, weights: Array, loadings: _Loadings) -> tuple[_Loadings, Array]:
    """The loadings once the rounds stop improving them, and the mean covariance of a row's scores."""
    counts, sums_of_squares = weights @ seen, np.einsum("i,ij,ij->j", weights, cells, cells)
    progress = np.full(2, np.inf)
    for _ in range(MOST_ROUNDS):
        products, crossed, total, doubt = _scores(cells, seen, weights, loadings)
        turn = _whitening(total, loadings)
        undo = np.linalg.pinv(turn)
        prior = np.diag(np.append(1 / (undo @ loadings.squares.mean(axis=0) @ undo.T).diagonal()[:-1], 1))
        products, crossed, noise = turn.T @ products @ turn, crossed @ turn, loadings.noise
        covariances = np.linalg.inv(products / noise[:, None, None] + prior)
        loadings = _Loadings(np.einsum("jab,jb->ja", covariances, crossed / noise[:, None]), covariances, noise)

        explained = 2 * np.sum(loadings.means * crossed, axis=1) - np.einsum("jab,jab->j", products, loadings.squares)
        left = np.maximum(sums_of_squares - explained, LEAST_NOISE * counts)
        loadings = loadings._replace(noise=(left + POOLING * left.sum() / counts.sum()) / (counts + POOLING))
        previous, progress = progress, np.array([np.log(loadings.noise).mean(), np.sum(loadings.means**2) / len(left)])
        if np.abs(progress - previous).max() < TOLERANCE:
            break
    return loadings, (turn.T @ doubt @ turn)[:-1, :-1]


def above_noise(ratios: Array, n: float, d: int, margin: float = 1) -> int:
    """How many of the leading variance ratios exceed what noise of the remaining variance would reach."""
    side = min(n - 1, d)
    floors = (1 - np.cumsum(ratios)) / np.maximum(side - np.arange(1, len(ratios) + 1), 1)
    return int(np.sum((ratios > margin * floors * (1 + (side / max(n, d)) ** 0.5) ** 2) & (ratios > LEAST_NOISE)))


def _start(guess: Decomposition, shares: Array) -> _Loadings:
    """From the components of the table filled with means."""
    rank, d = guess.components.shape
    axes = guess.components.T.astype(float) * np.sqrt(np.maximum(guess.eigenvalues, 1e-6))
    noise = np.full(d, max(1 - float(guess.variance_ratios[:rank].sum()), 0.01))
    means = np.column_stack([axes / np.sqrt(shares)[:, None], np.zeros(d)])
    return _Loadings(means, np.zeros((d, rank + 1, rank + 1)), noise)


def _scores(cells: Array, seen: Array, weights: Array, loadings: _Loadings) -> tuple[Array, Array, Array, Array]:
    """Sums over each column's seen rows, of the scores' squares and of their products with the cells; and means over
    all rows, of the scores' squares and of their covariances."""
    d, width = loadings.means.shape
    squares = (loadings.squares / loadings.noise[:, None, None]).reshape(d, -1)
    means = loadings.means[:, :-1] / loadings.noise[:, None]

    def over(span: slice) -> tuple[Array, Array, Array, Array]:
        systems = (seen[span] @ squares).reshape(-1, width, width)  # every row's, in one product
        expected = np.zeros_like(systems)
        expected[:, :-1, :-1] = np.linalg.inv(systems[:, :-1, :-1] + np.eye(width - 1))
        scores = np.einsum("iab,ib->ia", expected[:, :, :-1], cells[span] @ means - systems[:, :-1, -1])
        scores[:, -1] = 1
        doubt = np.tensordot(weights[span], expected, 1)
        expected += scores[:, :, None] * scores[:, None, :]
        expected *= weights[span, None, None]
        products = seen[span].T @ expected.reshape(len(scores), -1)
        return products, cells[span].T @ (scores * weights[span, None]), expected.sum(axis=0), doubt

    parts = threads.run(over, threads.spans(len(cells), max(256, d // 2, -(-len(cells) // 16))))
    products, crossed, total, doubt = (sum(each[1:], each[0]) for each in zip(*parts, strict=True))
    return products.reshape(d, width, width), crossed, total / len(cells), doubt / len(cells)


def _whitening(total: Array, loadings: _Loadings) -> Array:
    """The map that centres and whitens the scores, uncouples the loadings and drops those that have shrunk away.

    The model is the same in any basis, and moving to this one in each round saves most of the rounds.
    """
    centre = total[:-1, -1]
    root = np.linalg.cholesky(total[:-1, :-1] - np.outer(centre, centre))
    sizes, axes = np.linalg.eigh(root.T @ loadings.squares.mean(axis=0)[:-1, :-1] @ root)
    supported = np.mean((loadings.means[:, :-1] @ root @ axes) ** 2, axis=0) > 0.02 * sizes
    supported[-1] = True
    turn = np.linalg.solve(root.T, axes[:, supported])
    return np.block([[turn, np.zeros((len(turn), 1))], [-centre @ turn, np.ones(1)]])
