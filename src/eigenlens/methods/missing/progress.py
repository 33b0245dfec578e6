"""The maximisation step, with its choice of rank and its test of convergence."""

from __future__ import annotations

import numpy as np

from ...arrays import Array
from ...errors import ConvergenceError
from ...matrix.moments import Moments
from .imputer import Imputer
from .survey import Survey

TOLERANCE = 1e-3  # relative change of any of the model's eigenvalues in a round
MOST_ROUNDS = 2000
RANK_ROUNDS = 30  # after these the rank is fixed, so that it cannot cycle
RIDGE = 2.0


class Progress:
    def __init__(self, survey: Survey, is_tall: bool) -> None:
        self.is_tall = is_tall
        self.survey, self.rounds, self.rank, self.has_settled = survey, 0, 1, False
        self.change = np.inf
        self.spectrum: Array | None = None

    @property
    def next_rank(self) -> int:
        return self.rank + 1 + self.rank // 3

    def next_model(self, moments: Moments, scale: Array, values: Array, vectors: Array) -> Imputer:
        """`values` and `vectors` lead the spectrum of the expected correlation matrix."""
        self.rounds += 1
        if self.rounds > MOST_ROUNDS:
            raise ConvergenceError(
                f"The estimates of the gaps did not settle in {MOST_ROUNDS:,} rounds: too little of the table is "
                "there. Leave out the emptiest columns or rows."
            )
        d = max(1, int(np.count_nonzero(scale)))
        ranks = np.arange(min(len(values) + 1, d))
        kept = np.maximum(values[: len(ranks) - 1], 1e-300)
        noises = np.maximum((d - np.append(0, np.cumsum(kept))) / (d - ranks), 1e-10 * max(values[0], 1))
        shared = self.survey.weight * float(np.mean(self.survey.seen / self.survey.weight)) ** 2  # rows, by two columns
        if self.is_tall and self.rounds <= RANK_ROUNDS:
            # An information criterion with half of Akaike's penalty: the ridge below does the rest.
            misfit = np.append(0, np.cumsum(np.log(np.maximum(kept, noises[1:])))) + (d - ranks) * np.log(noises)
            self.rank = max(1, int(np.argmin(shared * misfit + d * ranks - ranks * (ranks - 1) / 2)))
        elif not self.is_tall and self.change < 30 * TOLERANCE:
            # With few rows, one row's wrongly filled cells can pass for a component. So the rank grows only once they
            # have settled, and up to Gavish and Donoho's threshold for known noise (2014, equation 11).
            side = max(2, min(self.survey.count - 1, d))
            ratio = side / max(self.survey.count, d)
            threshold = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + (ratio**2 + 14 * ratio + 1) ** 0.5)
            above = kept > threshold * (noises * (d - ranks) / np.maximum(side - ranks, 1))[1:]
            self.rank = max(self.rank, min(int(np.cumprod(above).sum()), self.next_rank))
        rank = min(self.rank, len(ranks) - 1)
        spectrum = np.full(len(ranks) if self.is_tall else rank + 1, noises[rank])
        spectrum[:rank] = np.maximum(values[:rank], noises[rank])
        if self.is_tall:
            # A ridge against overfitting, in proportion to what regression on the other columns leaves unexplained.
            unexplained = d / (np.sum(1 / spectrum[:rank]) + (d - rank) / spectrum[-1])
            ridge = RIDGE * unexplained * rank / shared
            spectrum = (spectrum + ridge) / (1 + ridge)
        previous, self.change = self.change, np.inf
        if self.spectrum is not None and len(self.spectrum) == len(spectrum):
            self.change = float(np.abs(np.log(spectrum / self.spectrum)).max())
        self.has_settled = self.change < TOLERANCE and (self.is_tall or previous < 30 * TOLERANCE)
        self.spectrum = spectrum
        noise = float(spectrum[-1])
        if not self.is_tall:  # by chance, noise gives eigenvalues d / n times its variance
            noise *= RIDGE * (d - rank) / max(min(self.survey.count - 1, d) - rank, 1)
        return Imputer.of(moments.centre.mean, scale, vectors[:, :rank], spectrum[:rank], noise)
