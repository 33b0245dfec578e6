"""`PCA`, the scikit-learn estimator. No other module imports scikit-learn."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .core import keep
from .core.batches import fit_summary
from .core.driver import fit_source
from .core.model import Model
from .core.moments import Centre
from .core.settings import Settings
from .core.types import Array, Native
from .data.inputs import Rows, as_rows
from .data.projection import Projection
from .data.summary import Summary, summarize
from .errors import EigenlensError, listed, naming_columns

if TYPE_CHECKING:
    from .core.blocks.device import Home
    from .report.plots import ModelPlots

_NUMBERS = (int, float, np.integer, np.floating)
SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")
WIDEST_KEPT_SUMMARY = 500  # columns; a wider one would make every pickled model megabytes larger


@dataclass
class _State:
    """What has been learned. After `partial_fit`, the model is solved for when it is first needed."""

    settings: Settings
    n_features: int
    names: tuple[str, ...] | None
    summary: Summary | None
    home: Home | None = None  # where the rows lived, if not in NumPy; fitted arrays are given there

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "home": None}  # a pickle opens on any machine

    @cached_property
    def model(self) -> Model:
        assert self.summary is not None
        return fit_summary(self.summary.moments, self.settings)


def _learned(read: Callable[[Model], Any], write: Callable[[Model, Array], Model] | None = None) -> Any:
    """A fitted attribute. Derived arrays are read-only, so that an edit in place cannot silently do nothing."""

    def getter(self: PCA) -> Any:
        try:
            model = self._fitted.model
        except EigenlensError as error:  # too few batches so far
            raise _NotYet(str(error)) from None
        value = read(model)
        if isinstance(value, np.ndarray) and value is not model.components:
            with np.errstate(over="ignore"):
                value = value.astype(model.contract.dtype)
            value.flags.writeable = False
        home = self._fitted.home
        return home.put(value) if home and isinstance(value, np.ndarray) else value

    def setter(self: PCA, value: Any) -> None:
        assert write is not None
        model, state = (
            write(self._fitted.model, np.array(value, float)),
            copy(self._fitted),
        )  # a copied PCA shares the old
        state.model, self._state = model, state

    return property(getter, setter if write else None)


def _with_mean(model: Model, mean: Array) -> Model:
    return replace(model, scaling=model.scaling._replace(centre=Centre(mean, np.zeros_like(mean))))


def _with_variances(model: Model, variances: Array) -> Model:
    return replace(model, shares=np.concatenate([variances / model.total**2, model.shares[len(variances) :]]))


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Principal component analysis, as a replacement for scikit-learn's `PCA` and `IncrementalPCA`.

    It accepts arrays, SciPy sparse matrices, data frames, Dask collections and GPU arrays, and meets the same accuracy
    contract on all of them.

    Parameters
    ----------
    n_components : int, float, str or None
        How many components to keep: a count, a fraction of the variance in (0, 1], or one of the rules "kaiser",
        "broken-stick", "parallel", "mle", "gavish-donoho" and "cv". None keeps min(n_samples, n_features).
    whiten : bool
        Scale the scores to unit variance.
    standardize : bool
        Divide each column by its standard deviation.
    center : bool
        Subtract each column's mean. False gives the components of `TruncatedSVD`.
    ddof : float
        Variances divide by n_samples - ddof.
    missing : {"raise", "impute"}
        Refuse gaps (NaN, null, masked), or estimate them.
    device : str or None
        A PyTorch device, such as "cuda", through which to stream data that is on the host.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state, batch_size
        Accepted, and without effect: the input is never changed, and the result is always exact and repeatable.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal directions, by falling variance.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components,)
        The variance along each component, its share of the total, and the matching singular value.
    mean_, scale_, var_ : ndarray of shape (n_features,)
        What is subtracted from each column, what it is then divided by, and its variance (dividing by n_samples).
    noise_variance_ : float
        The mean variance of the components that were not kept.
    n_components_, n_samples_, n_samples_seen_, n_features_in_ : int
        Counts. With weights, the samples are their sum.
    feature_names_in_ : ndarray of shape (n_features,)
        Only when the columns had text names.
    constant_features_ : list
        The names or positions of the columns that do not vary.
    solver_, solver_reason_ : str
        The route that ran, and why it was chosen.
    summary_ : Summary
        The mergeable summary of all rows seen.

    Examples
    --------
    >>> X = np.array([[1.0, 2.0], [2.0, 4.1], [3.0, 5.9], [4.0, 8.0]])
    >>> PCA(1).fit(X).explained_variance_ratio_.round(3)
    array([1.])
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        center: bool = True,
        ddof: float = 1,
        missing: str = "raise",
        device: str | None = None,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.center = center
        self.ddof = ddof
        self.missing = missing
        self.device = device
        self.copy = copy
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.batch_size = batch_size

    components_ = _learned(lambda m: m.components, lambda m, new: replace(m, components=new.astype(m.contract.dtype)))
    explained_variance_ = _learned(lambda m: m.variances, _with_variances)
    explained_variance_ratio_ = _learned(lambda m: m.shares[: m.k])
    singular_values_ = _learned(lambda m: m.deviations * math.sqrt(m.weight - m.ddof))
    mean_ = _learned(lambda m: m.scaling.centre.mean, _with_mean)
    scale_ = _learned(lambda m: m.scaling.scale)
    var_ = _learned(lambda m: m.scaling.deviations**2 * (1 - m.ddof / m.weight))
    noise_variance_ = _learned(lambda m: m.noise_share * m.total * m.total)
    n_components_ = _learned(lambda m: m.k)
    _n_features_out = _learned(lambda m: m.k)
    _constant = _learned(lambda m: np.flatnonzero(m.scaling.deviations == 0).tolist())
    solver_ = _learned(lambda m: m.solver)
    solver_reason_ = _learned(lambda m: m.reason)

    @property
    def n_samples_(self) -> float:
        state = self._fitted
        weight = state.model.weight if state.summary is None else state.summary.n_samples
        return int(weight) if weight.is_integer() else weight

    @property
    def n_samples_seen_(self) -> float:
        return self.n_samples_

    @property
    def batch_size_(self) -> int:
        return self.batch_size or 5 * self._fitted.n_features

    @property
    def constant_features_(self) -> list[Any]:
        names = self._fitted.names
        return [column if names is None else names[column] for column in self._constant]

    @property
    def summary_(self) -> Summary:
        if self._fitted.summary is None:
            raise _NotYet(
                f"`fit` keeps a summary only of tall data with at most {WIDEST_KEPT_SUMMARY} columns, so there is none "
                "to add to. Use partial_fit for every batch, the first included."
            )
        return self._fitted.summary

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components of `X`, of shape (n_samples, n_features), or of a `Summary`.

        `sample_weight` counts repeats of each row. `y` is ignored.
        """
        if isinstance(X, Summary):
            state = _State(self._settings(), X.n_features, X.names, self._unweighted(X, sample_weight))
            _ = state.model  # a fit that fails leaves the earlier one in place
            self._remember(state)
        else:
            self._fit(as_rows(X, sample_weight, device=self.device))
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Native:
        """`fit`, then `transform` of the same rows."""
        rows = as_rows(X, sample_weight, device=self.device)
        self._fit(rows)
        return self._projection().scores_of(rows)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Add a batch of rows, or a `Summary`. The result is that of one `fit` on every row so far."""
        settings, earlier = self._settings(), self.summary_ if hasattr(self, "_state") else None
        if isinstance(X, Summary):
            summary, home = self._unweighted(X, sample_weight), None
        else:
            rows = as_rows(X, sample_weight, earlier.names if earlier else None, self.device, whole=False)
            summary, home = summarize(rows, rows_before=earlier.moments.count if earlier else 0), rows.home
        summary = summary if earlier is None else earlier + summary
        self._remember(_State(settings, summary.n_features, summary.names, summary, home))
        return self

    def transform(self, X: Any) -> Native:
        """The scores of `X`, of shape (n_samples, n_components). Named columns may come in any order."""
        return self._projection().scores(X, self.device)

    def inverse_transform(self, X: Any) -> Native:
        """The rows that have the scores `X`, in the original units."""
        return self._projection().reconstruct(X)

    def score_samples(self, X: Any) -> Native:
        """Each row's log-likelihood under probabilistic PCA."""
        return self._projection().log_likelihoods(X, self.device)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return self._projection().mean_log_likelihood(X, self.device)

    def impute(self, X: Any) -> Native:
        """`X` as an array, with each gap estimated from the rest of its row."""
        return self._projection().impute(X)

    def get_covariance(self) -> Array:
        """The covariance matrix of probabilistic PCA, in the original units."""
        return self._fitted.model.covariance()

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`, or its pseudo-inverse if it is singular."""
        return self._fitted.model.covariance(inverse=True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as an .npz file for `eigenlens.load`."""
        from .analysis.saved import SavedModel

        SavedModel.of(self._projection()).save(path)

    @property
    def plot(self) -> ModelPlots:
        """Plots of the fitted model. Those that show rows take them as their first argument."""
        from .report.plots import ModelPlots

        return ModelPlots(self._projection())

    def _settings(self) -> Settings:
        for name in ("whiten", "standardize", "center"):
            if getattr(self, name) not in (True, False):
                raise EigenlensError(f"{name}={getattr(self, name)!r} must be True or False.")
        for name, choices in (("svd_solver", SOLVERS), ("missing", ("raise", "impute"))):
            if getattr(self, name) not in choices:
                raise EigenlensError(f"{name}={getattr(self, name)!r} must be one of {listed(choices)}.")
        if not (isinstance(self.ddof, _NUMBERS) and 0 <= self.ddof < math.inf):
            raise EigenlensError(f"ddof={self.ddof!r} must be a number from 0, usually 0 or 1.")
        return Settings(
            keep.rule(self.n_components), bool(self.center), bool(self.standardize), self.ddof, has_scipy=True
        )

    def _fit(self, rows: Rows) -> None:
        settings, names = self._settings(), None if rows.names is None else tuple(rows.names)
        with naming_columns(names):
            model, moments, survey = fit_source(rows.source, settings, self.missing == "impute")
        if survey and survey.empty_rows:
            empty = listed(survey.empty_rows)
            warnings.warn(f"These rows (counting from 0) have no values, and were left out: {empty}.", stacklevel=3)
        d = rows.source.n_columns
        state = _State(
            settings, d, names, Summary(moments, names) if moments.has_products and d <= WIDEST_KEPT_SUMMARY else None
        )
        state.model, state.home = model, rows.home
        self._remember(state)

    @staticmethod
    def _unweighted(summary: Summary, sample_weight: Any) -> Summary:
        if sample_weight is not None:
            raise EigenlensError("A Summary already has its weights. Pass sample_weight to Summary.of instead.")
        return summary

    def _remember(self, state: _State) -> None:
        self._state = state
        self.n_features_in_ = state.n_features
        if state.names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = np.array(state.names, dtype=object)

    @property
    def _fitted(self) -> _State:
        try:
            return self._state
        except AttributeError:
            raise NotFittedError("This PCA instance is not fitted yet. Call 'fit' before using it.") from None

    def _projection(self) -> Projection:
        state = self._fitted
        return Projection(state.model, state.names, self.whiten, self.missing == "impute")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags


class _NotYet(EigenlensError, AttributeError):
    """An AttributeError too, so that tools which list a fitted estimator's attributes pass over it."""
