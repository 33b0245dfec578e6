"""What the rows show beside the components: how many are odd, and which labels the components tell apart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import EigenlensError
from ..io.table import Batch
from ..matrix.dense import stacked
from ..matrix.in_memory import InMemory
from ..methods.pca import fit
from ..methods.summaries import fit_summary
from ..model.file import Limits
from ..solvers import rank
from . import rows
from .study import Scored, Study
from .supplementary import Supplementary, supplementary

NAMED = 3  # odd rows
NOTABLE_CAUSE = 0.1  # of a row's distance
NOTABLE = 0.15  # the share of a component's variance that a label must account for, beyond chance
LEAST_RATIO = 1e-6  # of the first eigenvalue; a smaller component may be rounding in the data
FURTHEST, REFITTED_CELLS = 100, 2**24  # in the search for a label among the components that were not kept


class OddRows(NamedTuple):
    judged: int  # fitted rows
    over: int  # of those, over a limit
    oddest: list[str]
    causes: list[str]  # the variables responsible for each, if a few are


class Effect(NamedTuple):
    label: str
    component: str
    share: float  # of the component's variance; for a number, the squared correlation
    correlation: float | None = None
    ends: tuple[str, str] | None = None  # the groups that lie lowest and highest


class Overview:
    """Of all rows, or of `batches`: those that are in memory anyway, or a sample."""

    def __init__(
        self, study: Study, limits: Limits, score_map: Array | None, batches: Sequence[Batch] | None = None
    ) -> None:
        self.study, self.limits, self.score_map, self.batches = study, limits, score_map, batches

    @cached_property
    def _scored(self) -> list[Scored]:
        return [self.study.score(batch) for batch in self.batches or ()]

    def scored(self, residuals: bool = True) -> Iterable[Scored]:
        return self.study.scored(residuals) if self.batches is None else self._scored

    @cached_property
    def odd(self) -> OddRows:
        study, limits, judged, count = self.study, self.limits, 0, 0
        worst: list[tuple[float, Batch]] = []
        for each in self.scored():
            is_fitted = rows.is_fitted(each.batch)
            excess = rows.excess(*rows.t2_and_q(study, each), *limits.of_rows(is_fitted)) * is_fitted
            over = np.flatnonzero(excess > 1)
            judged, count = judged + int(is_fitted.sum()), count + len(over)
            worst += [(excess[row], each.batch.taken(row[None])) for row in over[np.argsort(-excess[over])[:NAMED]]]
            worst = sorted(worst, key=lambda pair: -pair[0])[:NAMED]
        causes = [rows.causes(study, row.numbers, limits.t2, limits.q, NOTABLE_CAUSE)[0] for _, row in worst]
        return OddRows(judged, count, [rows.describe(study, row, 0) for _, row in worst], causes)

    @cached_property
    def supplementary(self) -> Supplementary:
        return supplementary(self.study, lambda: self.scored(residuals=False), self.score_map)

    @cached_property
    def effects(self) -> list[Effect]:
        """For each label, the component that tells most of it, if one tells much. Rotated ones come first."""
        pca, found = self.study.decomposition, self.supplementary
        return _effects(found, slice(0, pca.k) if self.score_map is None else slice(pca.k, None))

    def overlooked(self, sample: Sequence[Batch]) -> list[Effect]:
        """Labels that a component which was not kept tells better than any that was."""
        study, pca, found = self.study, self.study.decomposition, self.supplementary
        k = min(pca.shape.rank, max(FURTHEST, 2 * pca.k), pca.count // 2)
        if pca.knows_whole_spectrum:  # the rest is rounding
            k = min(k, int(np.count_nonzero(pca.variance_ratios > LEAST_RATIO * pca.variance_ratios[0])))
        if (
            k <= pca.k
            or not (found.categories or found.correlations)
            or pca.undefined.keys() & {"spectrum", "rotation"}
        ):
            return []
        settings, blocks = replace(study.settings, rule=rank.fixed(k)), [batch.numbers for batch in sample]
        try:
            if study.moments is not None and study.moments.has_products:
                wider = fit_summary(study.moments, settings)
            elif pca.count <= sum(block.shape[0] for block in blocks) <= REFITTED_CELLS / pca.d:
                wider = fit(InMemory(study.model.imputed(stacked(blocks))), settings).decomposition
            else:
                return []
        except EigenlensError:  # they are too small to resolve
            return []
        wider = wider.leading(int(np.count_nonzero(wider.variance_ratios[:k] > LEAST_RATIO * wider.variance_ratios[0])))
        study = replace(study, model=replace(study.model, decomposition=wider))
        found = supplementary(study, lambda: (study.score(batch, residuals=False) for batch in sample))
        return [each for each in _effects(found, slice(None)) if found.components.index(each.component) >= pca.k]


def _effects(found: Supplementary, among: slice) -> list[Effect]:
    names, effects = found.components[among], []

    def is_notable(share: float, groups: int) -> bool:
        """About the largest share that chance gives any of so many components (Laurent and Massart's χ² bound)."""
        tail, freedom = np.log(20 * len(names)), groups - 1
        chance = (freedom + 2 * np.sqrt(freedom * tail) + 2 * tail) / max(found.weight - groups, 1)
        return bool(share > max(NOTABLE, 1 - np.exp(-chance)))

    for label, groups in found.categories.items() if names else ():
        best = int(np.argmax(shares := groups.eta_squared[among]))
        if is_notable(shares[best], len(groups.names)):
            low, high = (groups.names[pick(groups.centroids[:, among][:, best])] for pick in (np.argmin, np.argmax))
            effects.append(Effect(label, names[best], float(shares[best]), ends=(low, high)))
    for label, correlations in found.correlations.items() if names else ():
        r = float(correlations[among][best := int(np.argmax(np.abs(correlations[among])))])
        if label not in found.categories and is_notable(r * r, 2):
            effects.append(Effect(label, names[best], r * r, r))
    return sorted(effects, key=lambda effect: -effect.share)
