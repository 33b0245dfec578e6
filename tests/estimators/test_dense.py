"""Arrays and frames of any type, layout and scale."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_fits, cloud, prepared
from small_table import FRAMES, NAMES, X, frame

from eigenlens import PCA, EigenlensError


@given(
    st.integers(2, 40), st.integers(1, 12), st.sampled_from(["f8", ">f8", "f4", "f2", "i8", "u2", "i1", "bool"]),
    st.sampled_from("CF"), st.booleans(), st.integers(0, 99),
)  # fmt: skip
def test_any_small_array(n, d, dtype, order, standardize, seed):
    values = np.random.default_rng(seed).random((n, d)) * 100 + 5
    values[:2] = [[0], [100]]
    data = np.array(values > 50 if dtype == "bool" else values, dtype, order=order)
    data.flags.writeable = False
    pca = PCA(standardize=standardize)
    scores = pca.fit_transform(data)
    assert_fits(pca, data)
    np.testing.assert_allclose(scores, prepared(data, standardize) @ pca.components_.T, atol=1e-3)
    assert all(row[np.abs(row) > 0.99997 * np.abs(row).max()].max() > 0 for row in pca.components_)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_beyond_float64(dtype, any_size):
    data = (X * 40 + 1000).astype(dtype) + np.array(1_700_000_000_000_000_000, dtype)
    pca = PCA().fit(data)
    assert_fits(pca, data)
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=1e-9)


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_of_mixed_types_keep_every_digit(kind, any_size):
    ticks = np.arange(200) ** 2 % 37
    data = frame(kind, time=ticks + 1_700_000_000_000_000_000, flag=ticks > 9)
    pca = PCA(3).fit(data)
    assert_fits(pca, np.c_[X, ticks, ticks > 9])
    assert list(pca.feature_names_in_) == [*NAMES, "time", "flag"]


@pytest.mark.parametrize("kind", FRAMES)
def test_columns_are_matched_by_name(kind):
    pca = PCA(2).fit(frame(kind))
    backwards = FRAMES[kind](dict(zip(NAMES[::-1], X.T[::-1], strict=True)))
    np.testing.assert_allclose(pca.transform(backwards), pca.transform(X), atol=1e-12)
    with pytest.raises(EigenlensError, match=r"unseen at fit time:\n- extra"):
        pca.transform(frame(kind, extra=X[:, 0]))
    with pytest.raises(EigenlensError, match=r"now missing:\n- e"):
        pca.transform(frame("pandas").iloc[:, :4])


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda data: pl.DataFrame(data, orient="row")])
@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize(("d", "k", "dtype"), [(45, 17, "f4"), (300, 1, "f8"), (300, 6, "f8"), (600, 70, "f8")])
def test_there_and_back_in_any_layout(d, k, dtype, offset, form, any_size):
    data = (cloud(1301, np.arange(1, d + 1) ** -0.5) + offset).astype(dtype)
    pca, error = PCA(k).fit(data), 1e-3 if dtype == "f4" else 1e-11
    scores = pca.transform(form(data))
    np.testing.assert_allclose(scores, prepared(data) @ pca.components_.T, atol=error)
    np.testing.assert_allclose(pca.inverse_transform(form(scores)), scores @ pca.components_ + pca.mean_, atol=error)
    scores[1200, 0] = np.inf
    with pytest.raises(EigenlensError, match="row 1,?200"):
        pca.inverse_transform(scores)


@pytest.mark.parametrize("spread", [1e-5, 1])
def test_scores_are_exact_whether_or_not_a_component_leans_on_a_far_column(spread, any_size):
    data = cloud(2000, np.arange(1, 21) ** -0.5)
    data[:, 0] = spread * (data[:, 0] + 1e4)
    pca = PCA(3).fit(data := data.astype("f4"))
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=3e-6)
    pca.components_[2] = np.eye(20)[0]
    np.testing.assert_allclose(pca.transform(data)[:, 2], prepared(data)[:, 0], atol=3e-6 * spread)


def test_constant_columns_are_named_and_rare_changes_are_not_constant(any_size):
    rare = np.full(200, 1e16)
    rare[77] += 40
    data = frame("pandas", flat=np.where(np.arange(200) % 2, 0.3, 0.1 + 0.2), rare=rare)
    pca = PCA(6, standardize=True).fit(data)
    assert pca.constant_features_ == ["flat"]
    assert pca.explained_variance_.sum() == pytest.approx(6)
    assert not pca.components_[:, 5].any()


@pytest.mark.parametrize("ddof", [0, 1])
def test_ddof(ddof):
    assert PCA(ddof=ddof).fit(X).explained_variance_.sum() == pytest.approx(X.var(axis=0, ddof=ddof).sum())
    assert PCA(ddof=ddof, standardize=True).fit(X).explained_variance_.sum() == pytest.approx(5)


def test_past_the_rank_variances_and_whitened_scores_are_zero():
    data = cloud(100, [2, 1], d=4)
    pca = PCA(whiten=True).fit(data)
    assert not pca.explained_variance_[2:].any()
    assert not pca.transform(data + 1)[:, 2:].any()
    assert PCA(1.0).fit(data).n_components_ == 2


@pytest.mark.parametrize(("unit", "dtype"), [(1e-200, "f8"), (1e-30, "f4")])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_tiny_column_whose_values_cancel_is_not_constant(unit, dtype, layout, any_size):
    data = np.c_[X, np.zeros(200)]
    data[[7, 11], 5] = unit, -unit
    pca = PCA(standardize=True).fit(layout(data.astype(dtype)))
    assert pca.explained_variance_.sum() == pytest.approx(6, rel=1e-4)


def test_a_tiny_constant_column_counts_without_centring():
    data = np.c_[X, np.full(200, 50)]
    expected = np.linalg.svd(data, compute_uv=False)[:2]
    np.testing.assert_allclose(PCA(2, center=False).fit(data * 1e-200).singular_values_ * 1e200, expected)


@pytest.mark.parametrize("order", "CF")
def test_scores_of_wide_rows_far_from_zero(order, as_if_large):
    data = np.asarray(cloud(150, np.arange(1, 21), d=900) + 1e7, order=order)
    pca = PCA(5).fit(data)
    np.testing.assert_allclose(pca.transform(data), prepared(data) @ pca.components_.T, atol=1e-11)


def test_weights_that_add_up_to_one():
    weighted, plain = PCA(2, ddof=0).fit(X, sample_weight=np.full(200, 1 / 200)), PCA(2, ddof=0).fit(X)
    assert weighted.score(X) == pytest.approx(plain.score(X))
