"""A group that makes a component must not hide along it, and nothing else may change how rows are judged."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import beta
from sklearn.decomposition import PCA

from eigenlens import analyze, load
from eigenlens.dataset import dataset


def table(values):
    return pd.DataFrame(values, index=[f"r{i}" for i in range(len(values))]).add_prefix("v")


def flagged(rows):
    return {int(name[1:]) for name in rows.index}


def spectra(n, bad, seed=0):
    """Four bands that vary, and in the first `bad` rows a fifth, in varying amounts."""
    rng = np.random.default_rng(seed)
    bands = np.exp(-(((np.linspace(0, 1, 226) - np.array([[0.2], [0.4], [0.6], [0.7], [0.85]])) / 0.08) ** 2))
    X = 0.3 + rng.normal(size=(n, 4)) * [0.03, 0.012, 0.005, 0.002] @ bands[:4] + 2e-4 * rng.normal(size=(n, 226))
    X[:bad] += rng.uniform(0.06, 0.16, (bad, 1)) * bands[4]
    return X


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) @ np.random.default_rng(d).normal(size=(3, d)) + rng.normal(size=(n, d))
    return X / X.std(axis=0)


def clusters(shares, d, seed=0):
    rng = np.random.default_rng(seed)
    which = np.repeat(np.arange(len(shares)), shares)
    return 15 * np.linalg.qr(rng.normal(size=(d, d)))[0][which] + rng.normal(size=(len(which), d))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("k", [None, 1, 2, 5])
def test_contaminated_spectra_are_all_found(k, standardize):
    found = analyze(table(spectra(39, 6, k or 0)), k, standardize=standardize, confidence=0.99)
    odd = flagged(found.odd_rows)
    assert odd >= set(range(6)) and len(odd) <= 9


def test_the_summary_names_the_group_and_its_component():
    found = analyze(table(X := spectra(39, 6)), standardize=False)
    assert "A group of 6 rows makes a component" in (text := " ".join(found.summary().split()))
    assert "along PC1: r0" in text and found.to_dict()["hidden_group"]["component"] == 1
    np.testing.assert_allclose(found.eigenvalues[:2], PCA(2).fit(X).explained_variance_)


def t2_and_q(fitted, X):
    scores = fitted.transform(X)
    return np.c_[
        (scores**2 / fitted.explained_variance_).sum(axis=1), ((X - fitted.inverse_transform(scores)) ** 2).sum(axis=1)
    ]


def test_only_odd_rows_are_judged_by_a_fit_without_the_group():
    found = analyze(table(X := spectra(39, 6)), 3, standardize=False)
    np.testing.assert_allclose(found.odd_rows[["T2", "Q"]][:6], t2_and_q(PCA(3).fit(X[6:]), X[:6]))
    for distances in (found.distances, found.model.distances(table(X))):
        np.testing.assert_allclose(distances[["T2", "Q"]], t2_and_q(PCA(3).fit(X), X))
    assert found.limits.t2 == pytest.approx(38**2 / 39 * beta.ppf(0.95, 3 / 2, 35 / 2))
    assert found.to_dict()["hidden_group"]["t2_limit"] == pytest.approx(32**2 / 33 * beta.ppf(0.95, 3 / 2, 29 / 2))


def test_new_rows_are_drawn_on_the_scale_of_the_fitted_ones():
    drawn = analyze(X := table(spectra(39, 6)), 3, standardize=False).plot.distances(new=X).collections
    np.testing.assert_allclose(drawn[0].get_offsets(), drawn[-1].get_offsets())


@pytest.mark.parametrize("remedy", [{"exclude_rows": [f"r{i}" for i in range(20)]}, {"method": "robust"}])
def test_a_saved_model_flags_new_rows_with_the_same_contaminant(remedy, tmp_path):
    analyze(table(spectra(100, 20)), 4, standardize=False, confidence=0.99, **remedy).save(tmp_path / "m.npz")
    odd = flagged(load(tmp_path / "m.npz").monitor(table(spectra(600, 100, seed=1))))
    assert odd >= set(range(100)) and len(odd) < 100 + 30


@pytest.mark.parametrize(
    ("skewed", "bad", "most"), [(False, 0, 0.035), (False, 100, 0.035), (True, 0, 0.06), (True, 100, 0.06)]
)
def test_robust_limits_allow_for_skew_but_not_for_outliers(skewed, bad, most):
    X = np.exp(correlated(2500, 12)) if skewed else correlated(2500, 12)
    fault = np.resize([1, -1], 12) * (12 if skewed else 2)
    X[:bad] += fault
    model = analyze(table(X[:500]), 3, confidence=0.99, method="robust")
    assert 0.003 < len(model.monitor(table(X[500:]))) / 2000 < most
    assert len(model.monitor(table(X[500:] + fault))) > 0.98 * 2000


def test_a_group_along_a_component_that_was_not_kept():
    X = correlated(400, 20)
    X[:90] += np.resize([1.2, -1.2], 20)
    found = analyze(table(X), 2, standardize=False)
    assert flagged(found.odd_rows) >= set(range(90)) and len(found.odd_rows) < 130


def test_a_group_at_the_top_of_a_file_that_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "HELD_CELLS", 0)
    X = correlated(25_000, 8)
    X[:4000] += np.resize([4, -4], 8)
    X[::50, 2] = np.nan
    pd.DataFrame(X).add_prefix("v").to_csv(tmp_path / "rows.csv", index=False, float_format="%.3f")
    found = analyze(tmp_path / "rows.csv", confidence=0.99)
    over = np.isin(np.arange(25_000) + 2, found.odd_rows["line"])
    assert over[:4000].all() and over[4000:].mean() < 0.03
    assert "% of the rows makes a component" in " ".join(found.summary().split())


def test_a_group_in_a_sparse_matrix():
    X = np.random.default_rng(0).poisson(0.1, (300, 200)).astype(float)
    X[:40, :30] += 3
    assert analyze(sp.csr_array(X), 3).to_dict()["hidden_group"]["row_share"] == pytest.approx(40 / 300)


HONEST = {
    "iris": lambda: "example:iris",
    "wine": lambda: "example:wine",
    "normal": lambda: correlated(40, 200),
    "skewed": lambda: np.exp(correlated(300, 15)),
    "skewed and short": lambda: np.exp(correlated(25, 100)),
    "counts": lambda: np.random.default_rng(0).poisson(np.exp(correlated(200, 10) - 1.5)),
    "binary": lambda: correlated(200, 12) > 1.2,
    "a rare level": lambda: np.column_stack([correlated(200, 4), np.arange(200) % 10 == 0]),
    "five groups": lambda: clusters([40] * 5, 10),
    "three uneven groups": lambda: clusters([80, 80, 40], 10),
    "duplicates": lambda: correlated(4, 5).repeat(10, axis=0),
    "two distinct rows": lambda: correlated(2, 5).repeat([35, 5], axis=0),
    "tiny": lambda: correlated(5, 3),
    "one column varies": lambda: np.column_stack([correlated(50, 1), np.ones((50, 3))]),
    "one typo": lambda: correlated(60, 5) + 1e12 * (np.arange(300) == 7).reshape(60, 5),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", HONEST)
def test_no_group_hides_in_honest_tables(name, standardize):
    data = HONEST[name]()
    assert (
        "hidden_group" not in analyze(data if isinstance(data, str) else data * 1.0, standardize=standardize).to_dict()
    )


def test_the_tail_of_strongly_skewed_data_is_seldom_a_group():
    rng = np.random.default_rng(0)
    tables = (
        np.exp(rng.normal(size=(300, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(300, 10))) for _ in range(20)
    )
    assert sum("hidden_group" in analyze(table).to_dict() for table in tables) <= 4
