"""The model file: a versioned .npz of plain arrays, with no pickle. See docs/model-format.md."""

from __future__ import annotations

import io
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..contract import contract_for
from ..errors import EigenlensError
from ..matrix import memory
from ..matrix.moments import Centre
from ..methods.decomposition import Decomposition
from ..methods.missing.imputer import Imputer
from ..preprocess.recipe import Recipe
from ..solvers.scaling import Scaling
from ..stored import TINY, Fields, Invalid, require
from .methods import DECOMPOSITIONS, decomposition_of
from .model import Category, Model, Schema

FORMAT = 4
LIMIT_NAMES = ("t2", "t2_new", "q", "q_new")


class Limits(NamedTuple):
    """A normal row exceeds each with probability 1 - `confidence`. `absent` says why any is None."""

    confidence: float
    t2: float | None  # for the fitted rows
    t2_new: float | None
    q: float | None
    q_new: float | None
    absent: dict[str, str]
    components: int  # T² is the distance within so many, and Q from them

    def for_new_rows(self) -> Limits:
        return self._replace(t2=self.t2_new, q=self.q_new)

    def of_rows(self, is_fitted: Array) -> tuple[Array, Array]:
        """Each row's limits for T² and Q, infinite if there is none. A row that was left out is new to the fit."""
        t2, q = (
            np.where(is_fitted, fitted or np.inf, new or fitted or np.inf)
            for fitted, new in ((self.t2, self.t2_new), (self.q, self.q_new))
        )
        return t2, q


class Contents(NamedTuple):
    model: Model
    limits: Limits
    whiten: bool = False
    rotation: Array | None = None  # maps scores to rotated scores


def write(contents: Contents, file: IO[bytes]) -> None:
    model, schema, limits = contents.model.decomposition, contents.model.schema, contents.limits
    scaling, mean = model.scaling, model.scaling.centre.mean
    arrays: dict[str, Any] = {
        "eigenlens_format": FORMAT,
        "components": model.components,
        "mean": mean,
        "mean_remainder": (scaling.centre.shift - mean) + scaling.centre.offset,
        "scale": scaling.scale,
        "shares": model.variance_ratios,
        "total_deviation": model.total_deviation,
        "column_means": scaling.mean,
        "column_deviations": scaling.deviations,
        "rows": model.count,
        "weight": float(model.weight),
        "ddof": float(model.ddof),
        "center": scaling.center,
        "standardize": scaling.standardize,
        "solver": model.solver,
        "whiten": bool(contents.whiten),
        "missing": schema.missing,
        "confidence": limits.confidence,
        "limit_components": limits.components,
        "columns": None if schema.names is None else np.array(schema.names, str),
        "rotation": contents.rotation,
        "layer": schema.layer,
        "gap_markers": np.array(schema.gap_markers, str) if schema.gap_markers else None,
        "method": model.method,
        **{f"method_{name}": value for name, value in model.stored().items()},
        **contents.model.recipe.stored(),
    }
    for position, category in enumerate(schema.categories):
        arrays |= {f"category{position}_{name}": np.asarray(value) for name, value in category._asdict().items()}
    for name in LIMIT_NAMES:
        arrays[f"limit_{name}"], arrays[f"no_limit_{name}"] = getattr(limits, name), limits.absent.get(name)
    if gaps := contents.model.imputer:
        nonnegative = np.broadcast_to(gaps.least, model.d) == 0
        arrays |= {
            "gap_mean": gaps.mean,
            "gap_scale": gaps.scale,
            "gap_axes": gaps.axes,
            "gap_noise": gaps.noise,
            "gap_nonnegative": nonnegative,
        }
    # A zip archive is written by seeking back, which a compressed stream cannot do.
    np.savez(whole := io.BytesIO(), **{name: value for name, value in arrays.items() if value is not None})
    file.write(whole.getbuffer())


def read(source: Path | IO[bytes]) -> Contents:
    path = str(source) if isinstance(source, Path) else "The model file"
    try:
        with source.open("rb") if isinstance(source, Path) else source as file:
            with zipfile.ZipFile(file) as archive:
                memory.require(
                    sum(member.file_size for member in archive.infolist()), path, "It is not a usable model."
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                arrays = {name: np.asarray(stored[name]) for name in stored.files}
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise EigenlensError(f"{path}: {error.strerror}. Give the path of a file written by --model or save.") from None
    except Exception as error:  # zipfile and NumPy raise many kinds on a damaged file
        raise _damaged(path, str(error)) from None
    try:
        version = int(Fields(arrays).get("eigenlens_format", "iu"))
        if version > FORMAT:
            raise EigenlensError(
                f"{path}: it has model format {version}, and this eigenlens reads up to {FORMAT}. Upgrade eigenlens."
            )
        require(version >= 1, "its format number is wrong")
        with np.errstate(all="ignore"):
            return _contents(Fields(arrays))
    except Invalid as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: str, cause: str) -> EigenlensError:
    return EigenlensError(f"{path}: it is damaged, or not an eigenlens model ({cause}). Copy it again, or fit anew.")


def _categories(fields: Fields) -> tuple[Category, ...]:
    found: list[Category] = []
    while (own := fields.under(f"category{len(found)}_")).arrays:
        levels = tuple(map(str, own.get("levels", "U", None)))
        require(0 < len(set(levels)) == len(levels), "a category has impossible levels")
        found.append(Category(own.get("name", "U"), levels, own.get("shares", "f", len(levels), least=TINY)))
    return tuple(found)


def _decomposition(fields: Fields, method: str) -> Decomposition:
    get = fields.get
    components = get("components", "f", None, None)
    (k, d), lengths = components.shape, np.linalg.norm(components, axis=1)
    is_basis = method in ("pca", "robust")  # other components may be zero, or outnumber the columns
    have_unit_length = np.abs(lengths - 1)[(lengths > 0) | is_basis].max(initial=0) < 1e-3
    require(d > 0 and (k <= d or not is_basis) and have_unit_length, "the components do not have unit length")
    mean, remainder, deviations = (
        get("mean", "f", d),
        get("mean_remainder", "f", d),
        get("column_deviations", "f", d, least=0),
    )
    centre = Centre(mean, remainder).with_least_shift(deviations)
    scaling = Scaling.of(centre, get("column_means", "f", d), deviations, get("center", "b"), get("standardize", "b"))
    require(np.array_equal(scaling.scale, get("scale", "f", d)), "'scale' does not match 'column_deviations'")
    shares, weight, ddof = get("shares", "f", None, least=0), get("weight"), get("ddof", least=0)
    require(len(shares) >= k and shares.sum() < 1.01 and weight > ddof, "the variances do not add up")
    total, rows = get("total_deviation", least=TINY), get("rows", "iu", least=1)
    return Decomposition(
        scaling,
        components,
        shares,
        total,
        rows,
        weight,
        ddof,
        contract_for(components.dtype),
        get("solver", "U"),
        "loaded from a file",
    )


def _contents(fields: Fields) -> Contents:
    get, version = fields.get, fields.get("eigenlens_format", "iu")
    method = get("method", "U") if version >= 4 else "pca"
    require(method in DECOMPOSITIONS, f"there is no method {method!r}")
    decomposition = _decomposition(fields, method)
    k, d = decomposition.components.shape

    gaps = None
    if "gap_axes" in fields.arrays:
        axes, least = get("gap_axes", "f", d, None), np.where(get("gap_nonnegative", "b", d), 0, -np.inf)
        require(
            axes.shape[1] <= d and np.linalg.eigvalsh(np.nan_to_num(axes.T @ axes)).max(initial=0) < 1,
            "'gap_axes' is too large",
        )
        gaps = Imputer(
            get("gap_mean", "f", d), get("gap_scale", "f", d, least=0), axes, get("gap_noise", least=TINY), least
        )

    values = [fields.optional(f"limit_{name}", least=TINY) for name in LIMIT_NAMES]
    absent = {
        name: get(f"no_limit_{name}", "U") for name, value in zip(LIMIT_NAMES, values, strict=True) if value is None
    }
    categories = _categories(fields)
    recipe = Recipe.restored(fields) if version >= 4 else Recipe(d)
    levels = tuple(len(category.levels) for category in categories)
    require(len(recipe.kept) + sum(levels) == d, "its steps and categories do not give its columns")
    decomposition = decomposition_of(method).restored(replace(decomposition, levels=levels), fields.under("method_"))
    names, missing = fields.optional("columns", "U", recipe.width), get("missing", "U")
    require(
        missing in ("impute", "drop", "raise") and (names is None or len(set(names)) == len(names)),
        "its settings are impossible",
    )
    monitored = get("limit_components", "iu", least=0) if version >= 3 else k
    require(monitored <= k, "its limits are for more components than it has")
    limits = Limits(get("confidence", least=0.5), values[0], values[1], values[2], values[3], absent, monitored)
    markers = tuple(map(str, get("gap_markers", "U", None))) if "gap_markers" in fields.arrays else ()
    schema = Schema(
        None if names is None else tuple(map(str, names)), missing, markers, categories, fields.optional("layer", "U")
    )
    model = Model(schema, () if gaps is None else (gaps,), decomposition).after(recipe)
    return Contents(model, limits, get("whiten", "b"), fields.optional("rotation", "f", k, None))
