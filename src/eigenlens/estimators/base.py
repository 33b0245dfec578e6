"""Fitted attributes that are ordinary arrays, as in scikit-learn: `transform` reads them, so edits take effect."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar, overload

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from ..arrays import Array, Floats, MatrixLike, Native, OtherArray
from ..contract import contract_for
from ..data.inputs import is_device_array
from ..data.projection import Projection
from ..errors import EigenlensError
from ..matrix.device import HOST, Device
from ..matrix.moments import Centre
from ..methods.decomposition import Decomposition
from ..model.model import Model, Schema
from ..solvers.scaling import Scaling

READ = ("mean_", "scale_", "explained_variance_", "noise_variance_")  # by the methods, beside `components_`


class LinearEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`_model` has more digits and more range than the attributes, and stands in for those that are unchanged."""

    # A pipeline that routes weights to a later step must not have to say so for this one.
    __metadata_request__fit: ClassVar = {"sample_weight": False}

    components_: Floats
    explained_variance_: Floats
    explained_variance_ratio_: Floats
    singular_values_: Floats
    n_features_in_: int

    @overload
    def transform(self, X: Array) -> Floats: ...
    @overload
    def transform(self, X: OtherArray) -> OtherArray: ...
    @overload
    def transform(self, X: MatrixLike) -> Floats: ...
    def transform(self, X: Any) -> Native:
        """The scores of `X`, of shape (n_samples, n_components). Named columns may come in any order."""
        return self._projection().scores(X, getattr(self, "device", None))

    @overload
    def inverse_transform(self, X: Array) -> Floats: ...
    @overload
    def inverse_transform(self, X: OtherArray) -> OtherArray: ...
    @overload
    def inverse_transform(self, X: MatrixLike) -> Floats: ...
    def inverse_transform(self, X: Any) -> Native:
        """The rows that have the scores `X`, in the original units."""
        return self._projection().reconstruct(X)

    @property
    def _n_features_out(self) -> int:
        return int(self.components_.shape[0])

    def _forget(self, *private: str) -> None:
        for name in [*(name for name in vars(self) if name[-1] == "_"), "_model", "_published", *private]:
            self.__dict__.pop(name, None)

    def _name_features(self, count: int, names: tuple[str, ...] | None) -> None:
        self.n_features_in_ = count
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _publish(self, model: Model, attributes: dict[str, Any], device: Device = HOST) -> None:
        """Set the attributes that are not set already."""
        dtype, state = model.decomposition.contract.dtype, self.__dict__
        with np.errstate(over="ignore"):
            for name, value in attributes.items():
                attributes[name] = value.astype(dtype) if type(value) is np.ndarray else value
        state["_model"], state["_published"] = model, [_fingerprint(attributes.get(name)) for name in READ]
        attributes["components_"] = model.decomposition.components
        if device is not HOST:
            attributes = {name: device.put(a) if type(a) is np.ndarray else a for name, a in attributes.items()}
        state.update(attributes | state)

    def _projection(self) -> Projection:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it.")
        components, state = self._fitted_components(), vars(self)
        model: Model | None = state.get("_model")
        is_as_fitted = model is not None and components is model.decomposition.components
        if model is None or not is_as_fitted or [_fingerprint(state.get(name)) for name in READ] != self._published:
            model = self._edited(model)
        if (missing := state.get("missing", "raise")) != model.schema.missing:
            model = Model(model.schema._replace(missing=missing), (), model.decomposition)
        return Projection(model, state.get("whiten", False), type(self).__name__)

    def _fitted_components(self) -> Native:
        return self.components_

    def _edited(self, model: Model | None) -> Model:
        """The model that the attributes now describe."""
        state = {name: _on_host(value) for name, value in vars(self).items() if name in (*READ, "components_")}
        components = np.asarray(state.pop("components_"))
        if components.ndim != 2 or components.dtype.kind not in "fiu":
            raise EigenlensError("components_ must hold numbers, in the shape (n_components, n_features).")
        (k, d), contract = components.shape, contract_for(components.dtype)
        components = components.astype(contract.dtype, copy=False)
        if model is None or d != model.decomposition.d:
            if getattr(self, "whiten", False) and "explained_variance_" not in state:
                raise EigenlensError("Whitening needs explained_variance_. Set it, or set whiten=False.")
            zeros, count = np.zeros(d), vars(self).get("n_samples_", 10**9)
            scaling = Scaling.of(Centre(zeros, zeros), zeros, np.ones(d), True, False)
            blank = Decomposition(scaling, components, np.ones(k) / d, d**0.5, count, count, 1, contract, "", "")
            names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
            model, unchanged = Model(Schema(names), (), blank), set()
        else:
            unchanged = {
                name for name, was in zip(READ, self._published, strict=True) if _fingerprint(state.get(name)) == was
            }
        edits = {
            name: np.asarray(value, float)
            for name, value in state.items()
            if name not in unchanged and value is not None
        }
        for name, length in (("mean_", d), ("scale_", d)):
            if name in edits and edits[name].shape != (length,):
                raise EigenlensError(f"{name} must have one entry for each of the {d} columns of components_.")
        if getattr(self, "whiten", False) and np.shape(state["explained_variance_"]) != (k,):
            raise EigenlensError(f"explained_variance_ must have one entry for each of the {k} rows of components_.")
        return replace(
            model,
            decomposition=_with_edits(replace(model.decomposition, components=components), edits, model.decomposition),
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle opens on any machine."""
        return {name: _on_host(value) for name, value in super().__getstate__().items()}

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def spectrum(found: Decomposition) -> dict[str, Array]:
    return {
        "explained_variance_": found.eigenvalues,
        "explained_variance_ratio_": found.variance_ratios[: found.k],
        "singular_values_": found.deviations * math.sqrt(found.weight - found.ddof),
    }


def _with_edits(found: Decomposition, edits: dict[str, Array], fitted: Decomposition) -> Decomposition:
    scaling, k = found.scaling, found.k
    if "scale_" in edits:
        scaling = scaling._replace(scale=edits["scale_"], standardize=True)
    if "mean_" in edits:
        scaling = scaling._replace(centre=Centre(edits["mean_"], np.zeros(found.d)))
    if k == fitted.k and not edits.keys() & {"explained_variance_", "noise_variance_"}:
        return replace(found, scaling=scaling)
    total = fitted.total_deviation**2
    kept = (
        edits["explained_variance_"] / total if "explained_variance_" in edits else fitted.variance_ratios[: fitted.k]
    )
    noise = float(edits["noise_variance_"]) / total if "noise_variance_" in edits else fitted.noise_ratio
    others = np.full(max(found.shape.most, k) - k, noise)
    return replace(found, scaling=scaling, variance_ratios=np.concatenate([np.resize(kept, k), others]))


def _fingerprint(value: Any) -> object:
    return (
        value.tobytes() if type(value) is np.ndarray else value if value is None or type(value) is float else object()
    )


def _on_host(value: Any) -> Any:
    if not is_device_array(value):
        return value
    from ..backends.device import ArrayDevice

    return ArrayDevice.of(value).get(value)
