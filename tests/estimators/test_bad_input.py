"""Errors name the place and the remedy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from small_table import X, frame

from eigenlens import PCA, EigenlensError


def with_cell(value):
    values = X.copy()
    values[117, 2] = value
    return values


@pytest.mark.parametrize(("data", "k", "message"), [
    (frame("pandas", with_cell(np.nan)), 1, r"'depth', row 117.*missing=.impute"),
    (frame("polars", with_cell(np.nan)).fill_nan(None), 1, "'depth', row 117"),
    (with_cell(-np.inf), 1, "Column 2, row 117.*infinite"),
    (sp.csc_array(with_cell(np.nan)), 1, "Column 2, row 117.*sparse"),
    (np.ma.masked_equal(with_cell(-99), -99), 1, "Column 2, row 117.*missing"),
    (frame("pandas", postcode=["02139"] * 200), 1, "'postcode'.*analyze"),
    ([[1, 2], [3, "4"]], 1, "string"),
    (np.array([[1, 2], [np.str_("3"), 4]], object), 1, "Column 0, row 1.*string"),
    (np.array([[1, 2], [3, pd.NA], [5, 7]], object), 1, "Column 1, row 1.*missing"),
    ([[1, 2], [3]], 1, "different lengths"),
    (X[:1], 1, "at least 2 rows"),
    (X[:, 0], 1, "Reshape"),
    (np.full((9, 3), 0.1), 1, "Every column is constant"),
    (X, 6, r"min\(n_samples, n_features\)=5"),
    (X, 1.5, "fraction"),
    (X, "elbow", "kaiser"),
])  # fmt: skip
def test_bad_input(data, k, message, any_size):
    with pytest.raises(EigenlensError, match=message):
        PCA(k).fit(data)


@pytest.mark.parametrize("method", ["transform", "score_samples", "inverse_transform"])
def test_bad_input_after_fitting(method, any_size):
    with pytest.raises(EigenlensError, match="Column 2, row 117"):
        getattr(PCA().fit(X), method)(with_cell(np.inf))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-np.ones(200), "row 0"),
        (with_cell(np.nan)[:, 2], "row 117"),
        (np.zeros(200), "All weights"),
        (np.full(200, 1 / 400), "ddof"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(EigenlensError, match=message):
        PCA().fit(X, sample_weight=weights)
