import numpy as np
import pandas as pd
import pytest
from reference import cloud

from eigenlens import PCA, EigenlensError, analyze
from eigenlens.io.opening import EXAMPLES
from eigenlens.methods.missing.imputer import Imputer

WINE = pd.read_csv(EXAMPLES / "wine.csv").iloc[:, :13].to_numpy()


def hide(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def recovery_error(filled, X, gappy):
    return np.sqrt(np.mean(((filled - X) / X.std(axis=0))[np.isnan(gappy)] ** 2))


def ppca_fill(gappy, k):
    """Tipping and Bishop's EM, with gaps replaced by their reconstruction in each round."""
    mean, scale, missing = np.nanmean(gappy, axis=0), np.nanstd(gappy, axis=0), np.isnan(gappy)
    Z, W, noise = np.nan_to_num((gappy - mean) / scale), np.random.default_rng(0).normal(size=(gappy.shape[1], k)), 1.0
    for _ in range(300):
        posterior = np.linalg.inv(np.eye(k) + W.T @ W / noise)
        latent = Z @ W @ posterior / noise
        W = Z.T @ latent @ np.linalg.inv(latent.T @ latent + len(Z) * posterior)
        noise = (
            np.sum((latent @ W.T - Z) ** 2) + len(Z) * np.sum(W.T @ W * posterior) + missing.sum() * noise
        ) / Z.size
        Z = np.where(missing, latent @ W.T, Z)
    return Z * scale + mean


@pytest.mark.parametrize("compiled", [False, True])
def test_fills_are_gaussian_conditional_means(compiled):
    rng = np.random.default_rng(0)
    vectors, variances = np.linalg.qr(rng.normal(size=(50, 6)))[0], np.arange(9.0, 3, -1)
    covariance = vectors * (variances - 0.5) @ vectors.T + 0.5 * np.eye(50)
    rows, weights = (
        np.where(rng.random((30, 50)) < np.linspace(0, 1, 30)[:, None], np.nan, rng.normal(size=(30, 50))),
        rng.random(30),
    )
    unseen, expected = np.zeros((50, 50)), np.zeros((50, 50))
    filled = Imputer.of(np.zeros(50), np.ones(50), vectors, variances, 0.5).fill(rows.copy(), weights, unseen, compiled)
    for row, result, weight in zip(rows, filled, weights, strict=True):
        m, o = np.isnan(row), ~np.isnan(row)
        gain = np.linalg.solve(covariance[o][:, o], covariance[o][:, m]).T
        np.testing.assert_allclose(result[m], gain @ row[o], atol=1e-10)
        expected[np.ix_(m, m)] += weight * (covariance[m][:, m] - gain @ covariance[o][:, m])
    np.testing.assert_allclose(unseen, expected, atol=1e-9)


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_wine_is_recovered_at_least_as_well_as_by_ppca(share):
    tables = [hide(WINE, share, seed) for seed in range(4)]
    fits = [PCA(3, standardize=True, missing="impute").fit(table) for table in tables]
    ours = np.mean([recovery_error(pca.impute(table), WINE, table) for pca, table in zip(fits, tables, strict=True)])
    assert ours <= min(
        np.mean([recovery_error(ppca_fill(table, k), WINE, table) for table in tables]) for k in (2, 3, 5)
    )
    ratio = (
        np.mean([pca.explained_variance_[0] for pca in fits])
        / PCA(1, standardize=True).fit(WINE).explained_variance_[0]
    )
    assert 0.95 < ratio < 1.01


@pytest.mark.parametrize("shape", [(2000, 20), (60, 400)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_eigenvalues_are_not_inflated(shape, dtype, any_size):
    X = (
        cloud(shape[0], np.array([1.5, 1, 0.7]) * shape[1] ** 0.5, shape[1])
        + np.random.default_rng(1).normal(size=shape)
        + 1e3
    )
    gappy = hide(X, 0.25).astype(dtype)
    pca = PCA(3, missing="impute").fit(gappy)
    ratios = pca.explained_variance_ / PCA(3).fit(X).explained_variance_
    assert (0.97 if shape[0] > shape[1] else 0.93) < ratios.min() <= ratios.max() < 1.02
    assert np.sqrt(np.mean((pca.impute(gappy) - X)[np.isnan(gappy)] ** 2)) < 1.15
    assert pca.transform(gappy).dtype == dtype


@pytest.mark.parametrize(("n", "d", "strength"), [(30, 200, 0.1), (30, 200, 0.5), (60, 60, 0.1), (59, 60, 0.1)])
def test_few_rows_with_half_the_cells_keep_their_eigenvalues(n, d, strength):
    rng, ratios = np.random.default_rng(5), []
    for seed in range(6):
        X = rng.normal(size=(n, 3)) * [3, 2, 1] @ rng.normal(size=(3, d)) * strength + rng.normal(size=(n, d))
        ratios.append(
            PCA(3, missing="impute").fit(hide(X, 0.5, seed)).explained_variance_ / PCA(3).fit(X).explained_variance_
        )
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.12)


@pytest.mark.parametrize("emptiest", [0.2, 0.98])
def test_a_long_table_is_fitted_on_all_of_its_rows(emptiest):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 2)) @ rng.normal(size=(2, 12)) + 0.3 * rng.normal(size=(40_000, 12))
    gappy = hide(X, np.r_[emptiest, np.full(11, 0.3)])
    pca, again = (PCA(2, missing="impute").fit(gappy) for _ in range(2))
    np.testing.assert_allclose(pca.explained_variance_, PCA(2).fit(X).explained_variance_, rtol=0.006)
    assert np.std((pca.impute(gappy) - X)[:, 0][np.isnan(gappy[:, 0])]) < 0.41  # the true model gives 0.39
    np.testing.assert_array_equal(pca.components_, again.components_)


def test_mostly_estimated_rows_are_named_and_drawn_hollow():
    data = pd.DataFrame(WINE, index=[f"wine {i}" for i in range(178)]).add_prefix("v")
    data.iloc[5, :7] = data.iloc[9, :6] = np.nan
    result = analyze(data, 2)
    assert "1 row mostly estimated: wine 5" in str(result)
    assert result.to_dict()["mostly_estimated_rows"] == 1
    (hollow,) = (marks for marks in result.plot.scores().collections if not len(marks.get_facecolor()))
    np.testing.assert_allclose(hollow.get_offsets(), result.scores.iloc[[5], -2:])


def test_an_exact_relation_is_filled_exactly():
    X = np.c_[cloud(300, [3, 2], d=8), np.full(300, 0.1)]
    gappy = hide(X, 0.15)
    np.testing.assert_allclose(PCA(2, missing="impute").fit(gappy).impute(gappy), X, atol=1e-4)


def test_airquality_gets_plausible_values():
    result = analyze("example:airquality", 2, columns=["Ozone", "Solar.R", "Wind", "Temp"])
    assert result.missing_cells == 44
    assert result.filled["Ozone"].min() >= 0
    assert 7 <= result.filled["Solar.R"].min() <= result.filled["Solar.R"].max() <= 334


@pytest.mark.parametrize("held", [0, 10**6])
def test_a_streamed_file_gives_the_result_in_memory(held, tmp_path, streamed, monkeypatch):
    gappy = pd.DataFrame(hide(WINE, 0.1)).add_prefix("v")
    gappy.to_csv(tmp_path / "t.csv", index=False)
    expected = analyze(gappy, 3)
    monkeypatch.setattr("eigenlens.methods.missing.survey.HELD_CELLS", held)
    np.testing.assert_allclose(analyze(tmp_path / "t.csv", 3).scores, expected.scores, atol=1e-9)


def test_empty_rows_and_columns_are_named():
    data = pd.DataFrame(hide(WINE, 0.05)).add_prefix("v")
    data.iloc[17] = np.nan
    assert "1 row with no values (row 17)" in str(analyze(data))
    with pytest.warns(UserWarning, match="no values, and were left out: 17"):
        assert PCA(2, missing="impute").fit(data).n_samples_ == 177
    with pytest.raises(EigenlensError, match="no values.*'v3'"):
        PCA(2, missing="impute").fit(data.assign(v3=np.nan))
    with pytest.raises(EigenlensError, match=r"'v\d+', row 0 is missing.*missing=.drop"):
        analyze(data, missing="raise")


def test_new_rows_with_gaps_after_a_complete_fit():
    X = cloud(500, [5, 4, 0.1, 0.1, 0.1, 0.1])
    pca, gappy = PCA(2, missing="impute").fit(X), X.copy()
    gappy[:, 0] = np.nan
    np.testing.assert_allclose(pca.transform(gappy), pca.transform(X), atol=0.6)
