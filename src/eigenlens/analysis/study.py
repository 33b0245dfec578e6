"""A dataset and its fitted model: what every statistic, plot and report is computed from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import DOUBLE
from ..dataset.audit import SAMPLE_CELLS, sampled, sampled_share
from ..dataset.dataset import Dataset
from ..dataset.prepared import Prepared
from ..dataset.request import Request
from ..errors import NotFiniteError, listed
from ..io.table import Batch
from ..matrix.block import Block
from ..matrix.in_memory import InMemory
from ..matrix.moments import Moments
from ..matrix.source import Source
from ..methods.decomposition import Decomposition
from ..methods.missing.fitting import filled
from ..model.model import Model
from ..preprocess.steps import STANDARDIZING
from ..solvers import rank
from ..solvers.problem import Settings
from ..solvers.rank import Shape
from .masking import Group, hidden_group, refitted

QUICK_SIMULATION = 4e8  # multiplications in one draw of the parallel analysis
DEFAULT_SHARE, FEWEST, MOST = 0.95, 2, 50


class Scored(NamedTuple):
    batch: Batch
    scores: Array
    q: Array  # the squared residual, as a share of the total variance


@dataclass
class Study:
    request: Request
    prepared: Prepared
    model: Model
    moments: Moments | None = None  # None if these are not the rows that were fitted
    gaps_by_column: Array | None = None
    mostly_estimated: int = 0  # rows
    monitored: int | None = None  # components, for new rows: as many as the limits were set for
    screened: bool = True  # whether to look for a group of rows that hides

    @property
    def dataset(self) -> Dataset:
        return self.prepared.dataset

    @property
    def paths(self) -> list[Path]:
        return [*self.dataset.table.paths, *self.request.other_inputs]

    @property
    def decomposition(self) -> Decomposition:
        return self.model.decomposition

    @cached_property
    def signal(self) -> int:
        """How many components stand above noise, by parallel analysis."""
        self.decomposition.require("spectrum")
        return above_noise(self.decomposition.plain.variance_ratios, self.shape)

    @cached_property
    def focus(self) -> Decomposition:
        """The components that are rotated and interpreted, and by which rows are as a rule judged.

        95% of the variance suits scores, but takes in noise and leaves Q little. So unless the user chose, these
        are the ones above noise: at least two, and leaving two for Q where the columns allow.
        """
        pca = self.decomposition
        if self.monitored is not None or self.request.n_components is not None or "spectrum" in pca.undefined:
            return pca.leading(pca.k if self.monitored is None else self.monitored)
        return pca.leading(min(pca.k, max(FEWEST, min(self.signal, self.shape.rank - 2))))

    @cached_property
    def group(self) -> Group | None:
        """The fitted rows that make a component of their own and would hide along it, if any do."""
        if not self.screened or self.moments is None or self.decomposition.method != "pca":
            return None
        return hidden_group(self.decomposition, self.focus.k, self.sample(), self.request.confidence)

    @cached_property
    def judge(self) -> Decomposition:
        """What odd rows are judged by: `focus`, or the same fit without such a group."""
        return refitted(self.focus, self.judging_source) if self.group else self.focus

    @cached_property
    def judging_source(self) -> Source:
        return self.source.mapped(self.group.without) if self.group else self.source

    @cached_property
    def sampled_batches(self) -> list[Batch]:
        """A bounded random sample of the fitted rows, in order; all of them if they are few."""
        if (picked := self.prepared.sample()) is None:
            count, d = self.decomposition.count, len(self.names)
            share = 1.0 if count * d <= 8 * SAMPLE_CELLS else sampled_share(count, d)
            picked = [self.dataset.clean.fitted(sampled(batch, share)) for batch in self.prepared.batches()]
        return [batch for batch in picked if len(batch.places)]

    def sample(self) -> list[Block]:
        """Those rows as the decomposition takes them."""
        return [self.model.imputed(batch.numbers) for batch in self.sampled_batches]

    def completed_sample(self) -> list[Block]:
        """With their gaps drawn at random. Estimates have no noise, and so lie nearer the components than values do."""
        imputer, rng = self.model.imputer, np.random.default_rng(0)
        if imputer is None:
            return self.sample()
        return [imputer.drawn(batch.numbers, rng) for batch in self.sampled_batches]

    @property
    def names(self) -> list[str]:
        """Of the columns of the fit: the numbers that the steps keep, and then the levels of the categories."""
        return self.prepared.names

    @property
    def variables(self) -> list[str]:
        """`names`, with one for all the levels of a category."""
        return self.prepared.numeric + self.dataset.categorical

    @property
    def standardized(self) -> bool:
        """Beside categories, a last step standardises the numbers alone."""
        return self.decomposition.scaling.standardize or self.model.recipe.steps[-1:] == (STANDARDIZING,)

    @property
    def steps(self) -> tuple[str, ...]:
        steps = self.model.recipe.steps
        return steps[:-1] if steps[-1:] == (STANDARDIZING,) else steps

    @property
    def settings(self) -> Settings:
        scaling = self.decomposition.scaling
        return Settings(rank.fixed(self.decomposition.k), scaling.center, scaling.standardize, self.decomposition.ddof)

    @cached_property
    def shape(self) -> Shape:
        return self.decomposition.shape

    @cached_property
    def source(self) -> Source:
        """The rows, with any gaps filled."""
        return self.prepared.source if self.model.imputer is None else filled(self.prepared.source, self.model.imputer)

    @property
    def missing_cells(self) -> int:
        return self.dataset.tally.dropped_cells + (0 if self.gaps_by_column is None else int(self.gaps_by_column.sum()))

    @property
    def constant(self) -> list[str]:
        return [self.names[column] for column in np.flatnonzero(self.decomposition.scaling.deviations == 0)]

    def unchecked(self) -> list[str]:
        """After a pass over new rows: those of them, and the columns, about which the results say nothing."""
        tally, table, found = self.dataset.tally, self.dataset.table, []
        if tally.blank:
            rows = f"{tally.blank:,} rows have" if tally.blank > 1 else "1 row has"
            places = table.locate_all(tally.empty_places[:8]) + ", …" * (tally.blank > 8)
            found.append(f"{rows} no values ({places}), and the results of a row at the mean.")
        if dead := [self.dataset.names[j] for j in np.flatnonzero(tally.estimated == tally.rows - tally.blank)]:
            found.append(f"There are no values in {listed(dead)}, so a fault there cannot show.")
        return found + self.prepared.unknown_levels()

    @property
    def why_this_many(self) -> str:
        pca = self.decomposition
        wanted, k, kept = self.request.n_components, pca.k, pca.variance_ratios[: pca.k]
        if isinstance(wanted, str):
            return f"chosen by the rule {wanted!r}"
        if isinstance(wanted, float):
            return f"enough for {100 * wanted:g}% of the variance{' in plain PCA' * (pca.method == 'sparse')}"
        if wanted is not None:
            return "as asked"
        if k < FEWEST:
            return "the data has only one direction that varies"
        if pca.method == "sparse":
            return f"those above noise, from {FEWEST} to {MOST}"
        if kept[:-1].sum() >= DEFAULT_SHARE - self.shape.rounding:
            return f"one reaches 95% of the variance, and at least {FEWEST} are kept"
        if kept.sum() < DEFAULT_SHARE - self.shape.rounding:
            return f"95% of the variance would take more, and at most {MOST} are kept unless you ask"
        return "enough for 95% of the variance"

    def scored(self, residuals: bool = True) -> Iterator[Scored]:
        """The scores of the dataset's rows, a batch at a time."""
        try:
            yield from (self.score(batch, residuals) for batch in self.prepared.batches())
        except NotFiniteError as error:
            raise self.dataset.bad_cell(error.is_gap) from None

    def score(self, batch: Batch, residuals: bool = True, by: Decomposition | None = None) -> Scored:
        pca, source = by or self.decomposition, InMemory(self.model.imputed(batch.numbers))
        if not residuals:
            dtype = source.contract.dtype
            return Scored(batch, source.apply(pca.projector(dtype), pca.k, dtype), np.empty(0))
        parts = source.apply(lambda block, _: pca.distances(block), pca.k + 1, DOUBLE.dtype)
        return Scored(batch, parts[:, :-1] * pca.total_deviation, parts[:, -1])


def component_names(k: int, prefix: str = "PC") -> list[str]:
    return [f"{prefix}{number}" for number in range(1, k + 1)]


def above_noise(ratios: Array, shape: Shape) -> int:
    noise = shape.noise_ratios if shape.simulation_cost <= QUICK_SIMULATION else np.full(len(ratios), shape.noise_edge)
    known = min(len(ratios), len(noise), shape.rank)
    return int(np.cumprod(ratios[:known] > noise[:known] * (1 + shape.rounding)).sum())
