"""Finding a group of rows that makes a component of its own and so hides along it, which is called masking.

A group is a minority that a valley parts from the other rows, which the tail of skewed data is not. Where several such
groups make up much of the table, they are its structure, and none of them is odd. The search is on a few scores of a
few rows, so it costs little however large the table is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE
from ..matrix import threads
from ..matrix.block import Affine, Block, reweighted
from ..matrix.genotypes import GenotypeBlock
from ..matrix.source import Source
from ..matrix.stream import Stream
from ..methods.decomposition import Decomposition
from ..methods.pca import fit
from ..methods.robust.sample import FEWEST, SAMPLE_CELLS, Sample, Units, draw, evenly, squared_lengths, weights_of
from ..methods.robust.screening import NORMAL, screen
from ..solvers.problem import Settings
from ..solvers.rank import RankRule

SEARCHED_ROWS, SEARCHED_AXES, SPARE_AXES = 1000, 24, 6
FEWEST_ROWS, FEWEST_MEMBERS, LARGEST_SHARE = 12, 3, 0.26
APART = 5.5  # robust standard deviations, from the other rows' centre to the group's near side
VALLEY = 0.1  # the rows on the outer half of the way there, at most, for each member
FEW = 4.5  # a long tail often ends in a few rows far apart, so m members need a valley exp(FEW / m) times as wide
MAKES, TAKES_PART = 0.5, 0.1  # of a component's variance, in all and in any one
SLIGHT, DISTINCT = 0.05, 15  # a group with less of the judged variance matters only from so many standard deviations
NEXT = 3  # components past the judged ones, in which a group can still lift the limit for Q
ROUNDING = 1e-11  # of the total standard deviation
PLAIN = 3  # times a limit; a row so far over it does not hide
PEER, FURTHER = 3, 1.5  # times as large as the group; times as far as another


@dataclass(frozen=True)
class Group:
    """The rows that reach an edge along some direction."""

    along: Affine  # from rows to robust standard deviations
    edges: Array  # for each of their `_distances`; infinite where no group lies
    component: int  # the one that it makes, counting from 0; it need not have been kept
    variance_share: float  # of that component, that would go with the group
    row_share: float

    def members(self, block: Block) -> Array:
        """Which of these rows, their gaps filled, belong to it."""
        return np.asarray((_distances(block.device.get(block.product(self.along))) >= self.edges).any(axis=1))

    def without(self, block: Block) -> Block:
        """With no weight on its members."""
        return reweighted(block, ~self.members(block) * weights_of(block))


def refitted(focus: Decomposition, source: Source) -> Decomposition:
    """The same fit of other rows, with as many components if they have so many."""
    rule = RankRule(lambda _, shape: min(focus.k, shape.rank), focus.k, needs_all=focus.knows_whole_spectrum)
    settings = Settings(rule, focus.scaling.center, focus.scaling.standardize, focus.ddof)
    return replace(fit(source, settings).decomposition, levels=focus.levels)


class _Rows(NamedTuple):
    """Under the plain fit, and repeated by their weights."""

    scores: Array
    t2: Array
    q: Array


class _Candidate(NamedTuple):
    column: int  # of `_distances`
    edge: float
    members: Array
    excess: Array  # its share of each component's variance, less its share of the rows

    @staticmethod
    def of(column: int, edge: float, members: Array, scores: Array) -> _Candidate:
        return _Candidate(column, edge, members, _shares(scores, members) - members.mean())


def hidden_group(pca: Decomposition, judged: int, sample: list[Block], confidence: float) -> Group | None:
    """The group in this sample of the fitted rows that T² and Q would miss, with `judged` components of plain PCA."""
    if not (judged and sample):
        return None
    if isinstance(sample[0], GenotypeBlock):  # there such a group is a population, which is what was sought
        return None
    with threads.job(pca.count * pca.d):
        blocks = _thinned(sample, SEARCHED_ROWS)
        if sum(block.shape[0] for block in blocks) < FEWEST_ROWS:
            return None
        axes, rows = _measured(pca, judged, blocks)
        found = screen(Sample(rows.scores, np.ones(n := len(rows.scores)), n, n, False, True), False)[0]
        if found is None:
            return None
        directions, units = found.distances.directions, found.units
        vectors = directions.vectors * units.factors[:, None]
        origin = units.medians @ vectors + directions.centres
        if not _candidates(_distances(along := rows.scores @ vectors - origin), rows.scores):
            return None

        # Scores do not show that a column is binary, and its rarer value makes no group. Nor does rounding.
        least = np.vstack([_steps(blocks)[:, None] / 2 * axes @ vectors, ROUNDING * vectors])
        damping = 1 / np.hypot.reduce(least, initial=1.0)
        distances = _distances(along * damping)
        candidates = _candidates(distances, rows.scores)
        groups = [each for each in candidates if not _is_tail(distances[:, each.column], each.members)]
        hidden = [each for each in _makers(groups, rows.scores) if _hides(each, rows, judged, confidence)]
        members = np.any([each.members for each in hidden], axis=0)
        if (
            not hidden
            or _is_structure(members, candidates, rows.scores)
            or _has_peers(rows.scores[:, : judged + 1], members)
        ):
            return None

    edges, shares = np.full(distances.shape[1], np.inf), _shares(rows.scores, members)
    edges[[each.column for each in hidden]] = [each.edge for each in hidden]
    mapping = Affine.projecting(pca.scaling.centre, axes @ vectors * damping, DOUBLE.dtype)
    component = int(np.argmax(shares >= min(MAKES, shares.max())))
    return Group(
        mapping._replace(addend=mapping.addend - origin * damping), edges, component, float(shares[component]),
        float(members.mean()),
    )  # fmt: skip


def _thinned(sample: list[Block], most: int) -> list[Block]:
    share, rng = most / sum(block.shape[0] for block in sample), np.random.default_rng(0)
    chosen = [(rng.random(block.shape[0]) < share) & (weights_of(block) > 0) for block in sample]
    return [b if kept.all() else b[np.flatnonzero(kept)] for b, kept in zip(sample, chosen, strict=True) if kept.any()]


def _measured(pca: Decomposition, judged: int, blocks: list[Block]) -> tuple[Array, _Rows]:
    """Along the kept components and roughly the next few, since a group along one of those lifts the limit for Q."""
    centre, factors = pca.scaling.centre, (pca.distance_factors / pca.total_deviation)[:, None]
    axes = pca.components[: SEARCHED_AXES - SPARE_AXES].T.astype(float)
    if pca.k < judged + NEXT and (count := min(SPARE_AXES, pca.shape.rank - axes.shape[1])) > 0:
        spare = np.random.default_rng(0).standard_normal((pca.d, count))
        for _ in range(3):
            scaled = (spare - axes @ (axes.T @ spare)) * factors
            spare = sum(block.normal_product(centre, scaled, DOUBLE.dtype) for block in blocks) * factors
            spare = np.linalg.qr(spare - axes @ (axes.T @ spare))[0]
        axes = np.hstack([axes, spare])
    mapping, focus = Affine.projecting(centre, axes * factors, DOUBLE.dtype), pca.leading(judged)
    even = evenly(np.concatenate([weights_of(block) for block in blocks]))
    scores = np.concatenate([block.device.get(block.product(mapping)) for block in blocks])[even]
    parts = np.concatenate([block.device.get(focus.distances(block)) for block in blocks])[even]
    return axes * factors, _Rows(scores, focus.t2(parts[:, :-1] * focus.total_deviation), parts[:, -1])


def _distances(along: Array) -> Array:
    """Each way along each direction, and along the furthest of them, for rows that are scattered."""
    return np.column_stack([along, -along, np.abs(along).max(axis=1)])


def _candidates(distances: Array, scores: Array) -> list[_Candidate]:
    """In each column of `distances`, the most rows that lie beyond a valley, if any do."""
    falling, sizes, found = -np.sort(-distances.T), np.arange(1, len(distances) // 3 + 1), []
    for column in np.flatnonzero(falling[:, FEWEST_MEMBERS - 1] >= APART).tolist():
        near_sides = falling[column, : len(sizes)]
        between = np.searchsorted(-falling[column], -near_sides / np.maximum(2, np.exp(FEW / sizes))) - sizes
        if (is_group := (near_sides >= APART) & (between <= VALLEY * sizes) & (sizes >= FEWEST_MEMBERS)).any():
            members = distances[:, column] >= (edge := 0.75 * float(near_sides[is_group][-1]))
            found.append(_Candidate.of(column, edge, members, scores))
    return found


def _is_tail(distances: Array, members: Array) -> bool:
    """A long tail is as thin within as before it, so the further apart these rows lie, the wider a valley they need."""
    own = distances[members]
    width = max(2, math.exp(np.log(own / own.min()).mean() + FEW / len(own)))
    return bool(np.count_nonzero(distances[~members] > own.min() / width) > VALLEY * len(own))


def _makers(candidates: list[_Candidate], scores: Array) -> list[_Candidate]:
    """The candidate that best accounts for the component that one takes most from; then likewise for the other rows.

    A later one must pull nearly as hard as the first, or be distinct.
    """
    chosen: list[_Candidate] = []
    variances, first_pull = scores.var(axis=0), 0.0
    while candidates:
        excess = np.array([each.excess for each in candidates])
        if (pulls := np.where(excess >= TAKES_PART, excess, 0) * variances).max() == 0:
            break
        best = candidates.pop(index := int(excess[:, pulls.max(axis=0).argmax()].argmax()))
        first_pull = first_pull or pulls[index].sum()
        if 2 * pulls[index].sum() >= first_pull or best.edge >= DISTINCT:
            chosen.append(best)
        rests = ((each, each.members & ~best.members) for each in candidates)
        candidates = [_Candidate.of(each.column, each.edge, rest, scores) for each, rest in rests if rest.any()]
    return chosen


def _steps(blocks: list[Block]) -> Array:
    """In the columns' own units."""
    d = blocks[0].shape[1]
    few = _thinned(blocks, max(FEWEST, SAMPLE_CELLS // d))
    _, factors, steps = Units.of(draw(Stream(lambda: iter(few), d), False), True)
    return np.divide(steps, factors, out=np.zeros(d), where=steps > 0)


def _is_structure(members: Array, candidates: list[_Candidate], scores: Array) -> bool:
    """Whether these rows, with the other groups that lie nearly as far out, are too much of the table to be odd."""
    if np.any([each.members for each in candidates], axis=0).all():  # no usual rows are left to compare them with
        return True
    lengths = np.linalg.norm(scores - np.median(scores, axis=0), axis=1)
    others = (rest for each in candidates if (rest := each.members & ~members).sum() >= FEWEST_MEMBERS)
    alike = [rest for rest in others if FURTHER * np.median(lengths[rest]) >= np.median(lengths[members])]
    return bool(np.any([members, *alike], axis=0).mean() > LARGEST_SHARE)


def _shares(scores: Array, members: Array) -> Array:
    """Of each component's variance, what would go with these rows."""
    variances = scores.var(axis=0)
    return np.asarray((variances - scores[~members].var(axis=0) * np.mean(~members)) / np.maximum(variances, 1e-18))


def _hides(group: _Candidate, rows: _Rows, judged: int, confidence: float) -> bool:
    """Whether they decide a judged component or swell Q, and yet are not plainly over a limit.

    Rough limits will do, and spare importing SciPy.
    """
    (scores, t2, q), k, z = rows, judged, NORMAL.inv_cdf(confidence)
    members, variances, part = group.members, scores.var(axis=0), group.excess * (group.excess >= TAKES_PART)
    part[judged + NEXT :] = 0
    if part.sum() < MAKES or (part @ variances < SLIGHT * variances[:judged].sum() and group.edge < DISTINCT):
        return False
    if not part[:judged].any() and np.median(q[members]) < 1.3 * np.median(q[~members]):
        return False
    t2_limit = k * (1 - 2 / (9 * k) + z * math.sqrt(2 / (9 * k))) ** 3
    q_limit = (np.cbrt(q).mean() + z * np.cbrt(q).std()) ** 3 + 1e-12
    return bool(np.mean(((t2 < PLAIN * t2_limit) & (q < PLAIN * q_limit))[members]) > 0.1)


def _has_peers(scores: Array, members: Array) -> bool:
    """Whether most other rows lie in clumps like this one: about as dense, and not many times larger."""

    def neighbours(rows: Array) -> Array:
        lengths = squared_lengths(rows := rows - rows.mean(axis=0))
        return np.sort(lengths + lengths[:, None] - 2 * rows @ rows.T)  # squared distances, from 0 to itself

    if (size := int(members.sum())) < FEWEST_ROWS:
        return False
    own, others = neighbours(scores[members]), neighbours(scores[~members])
    near, far = size // 3, min(PEER * size, len(others) * 3 // 4)
    is_dense = others[:, near] < 2 * np.median(own[:, near])
    return bool(np.mean(is_dense & (others[:, far] > 3 * np.median(own[:, 1:]))) > 0.5)
