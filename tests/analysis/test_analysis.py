import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from reference import cloud, counts
from scipy import stats

from eigenlens import PCA, EigenlensError, UndefinedError, analyze
from eigenlens.io.opening import EXAMPLES

IRIS = pd.read_csv(EXAMPLES / "iris.csv")
X = cloud(100, [3, 2, 1, 0.5])
FRAME = pd.DataFrame(X, columns=list("abcd"))
RNG = np.random.default_rng(0)


def pcs(table, prefix="PC"):
    return np.column_stack([table[name] for name in table.columns if name.startswith(prefix)])


@pytest.mark.parametrize(("name", "values", "reason"), [
    ("n", np.arange(100), "a row counter"),
    ("Unnamed: 0", RNG.permutation(500)[:100], "row numbers or ids"),
    ("PassengerId", RNG.permutation(100), "ids"),
    ("subject_id", np.arange(100) // 4, "ids"),
    ("Sample code number", RNG.permutation(9000)[:100], "ids"),
    ("Roll No", RNG.permutation(900)[:100], "ids"),
    ("SUBJID", RNG.permutation(900)[:100], "ids"),
    ("ID (mm)", RNG.permutation(900)[:100], None),
    ("target", np.arange(100) % 3, "class labels"),
    ("Class", (np.arange(100) % 2) * 2.0, "class labels"),
    ("when", pd.date_range("2026-01-01", periods=100, tz="UTC"), "dates or times"),
    ("day", ["2026-03-04"] * 100, "dates or times"),
    ("postcode", ["02139", "10001"] * 50, "codes with leading zeros"),
    ("smoker", np.arange(100) % 2 == 0, "true or false"),
    ("kind", pd.Categorical([1, 2] * 50), "categories"),
    ("target", X[:, 0] ** 2, None),
    ("NO", RNG.integers(0, 30, 100), None),
    ("lipid", RNG.permutation(100), None),
    ("refractive index", X[:, 0] ** 2, None),
    ("rooms", np.arange(100) % 4, None),
    ("typed", [f"{x:.2f}" for x in X[:, 0] ** 2], None),
])  # fmt: skip
def test_roles(name, values, reason):
    assert analyze(FRAME.assign(**{name: values})).set_aside.get(name) == reason


def test_roles_can_be_overridden():
    data = FRAME.assign(target=np.arange(100) % 3, site="x")
    result = analyze(data, columns=["target", "a"], labels="b", exclude="site")
    assert result.columns == ["target", "a"]
    assert list(result.scores.columns) == ["b", "PC1", "PC2"]
    with pytest.raises(EigenlensError, match="no column 'tagret'. Did you mean 'target'"):
        analyze(data, exclude="tagret")
    with pytest.raises(EigenlensError, match="'b', row 7 holds 'broken'"):
        analyze(FRAME.assign(b=FRAME["b"].astype(object).mask(FRAME.index == 7, "broken")))


@pytest.mark.parametrize(("data", "kind"), [
    (IRIS, pd.DataFrame), (pl.from_pandas(IRIS), pl.DataFrame), (pl.from_pandas(IRIS).lazy(), pl.DataFrame),
    (pa.table(IRIS), pa.Table), (IRIS.iloc[:, :4].to_numpy(), pl.DataFrame), (IRIS.to_dict("list"), pl.DataFrame),
])  # fmt: skip
def test_tables_come_in_the_callers_library(data, kind):
    result = analyze(data)
    tables = [
        getattr(result, name)
        for name in (
            "scores",
            "loadings",
            "variance",
            "filled",
            "odd_rows",
            "eta_squared",
            "supplementary_variables",
            "correlation_matrix",
        )
    ]
    assert all(type(table) is kind for table in [*tables, result.categories(), *result.rotated()])
    assert np.asarray(result.scores["PC1"])[0] == pytest.approx(-2.257141)


def test_pandas_keeps_its_index_and_label_types():
    data = IRIS.astype({"Species": "category"}).set_axis([f"f{i}" for i in range(150)])
    data.iloc[3, 0] = np.nan
    scores = analyze(data, missing="drop").scores
    pd.testing.assert_series_equal(scores["Species"], data["Species"].drop("f3"))


def test_a_pandas_row_is_named_by_its_index():
    result = analyze(IRIS[10:], 2)
    row = result.odd_rows.index[0]
    assert result.distance_contributions(row)["Q"].sum() == pytest.approx(result.odd_rows.loc[row, "Q"])


@pytest.mark.parametrize("data", [np.where(X > 3, -99.9, X), FRAME.mask(FRAME > 3, -99.9).astype("f4")])
def test_numbers_that_mark_gaps(data):
    assert analyze(data, gap_markers=-99.9).missing_cells == np.count_nonzero(X > 3)


@pytest.mark.parametrize(("data", "k", "why"), [
    (cloud(100, [9, 1, 0.1]), 2, "at least 2"), (cloud(400, np.ones(90)), 50, "at most 50"),
    (cloud(100, [1], d=3), 1, "only one direction"), (cloud(100, [1, 1, 1, 0.01]), 3, "enough for 95%"),
])  # fmt: skip
def test_the_default_count_says_which_rule_applied(data, k, why):
    result = analyze(data, standardize=False)
    assert result.n_components == k
    assert why in " ".join(str(result).split())


@pytest.mark.parametrize("rule", ["kaiser", "broken-stick", "parallel", "mle", "gavish-donoho", "cv"])
@pytest.mark.parametrize("rank", [2, 5])
@pytest.mark.parametrize("seed", [1, 2])
def test_rules_recover_a_planted_rank(rule, rank, seed):
    data = cloud(400, np.r_[np.linspace(8, 6, rank), np.ones(30 - rank)], seed=seed)
    assert PCA(rule).fit(data).n_components_ == rank
    assert analyze(data, rule, standardize=False).n_components == analyze(data, standardize=False).suggest(rule) == rank


@pytest.mark.parametrize("rule", ["parallel", "gavish-donoho", "cv"])
def test_rules_on_wide_data(rule):
    data = cloud(80, [30, 25, 20], d=500) + RNG.normal(size=(80, 500))
    assert analyze(data, rule).n_components == 3


def test_cross_validation_against_explicit_regressions():
    from eigenlens.methods.crossval import FOLDS, _in_fold

    errors = np.zeros(4)
    for fold, k in np.ndindex(FOLDS, 4):
        held = _in_fold(0, 100, fold)
        pca = PCA(k).fit(X[~held])
        covariance, rows = pca.get_covariance(), X[held] - pca.mean_
        for column in range(4):
            rest = np.arange(4) != column
            predicted = rows[:, rest] @ np.linalg.solve(covariance[rest][:, rest], covariance[rest, column])
            errors[k] += np.sum((rows[:, column] - predicted) ** 2)
    np.testing.assert_allclose(analyze(X, standardize=False).cross_validation["error"], errors / errors[0])


def test_matrices_errors_and_formulas():
    result = analyze(FRAME, 2, standardize=False)
    np.testing.assert_allclose(result.covariance_matrix[list("abcd")], FRAME.cov())
    np.testing.assert_allclose(analyze(X.T).correlation_matrix[:, 1:], np.corrcoef(X), atol=1e-12)
    np.testing.assert_allclose(pcs(result.correlations), np.corrcoef(X.T, pcs(result.scores).T)[:4, 4:])
    rebuilt = result.model.inverse_transform(result.scores)
    assert result.variance["reconstruction_error"][1] == pytest.approx(np.sqrt(np.mean((rebuilt - X) ** 2)))
    assert (
        analyze(IRIS)
        .formulas[0]
        .startswith("PC1 = 0.58 z(Petal.Length) + 0.56 z(Petal.Width) + 0.52 z(Sepal.Length) - 0.27")
    )


def test_adequacy_against_partial_correlations_by_regression():
    def left(column, rest):
        others = np.c_[X[:, rest], np.ones(100)]
        return X[:, column] - others @ np.linalg.lstsq(others, X[:, column])[0]

    pairs = [(i, j, [k for k in range(4) if k not in (i, j)]) for i in range(4) for j in range(i)]
    plain = sum(np.corrcoef(X[:, i], X[:, j])[0, 1] ** 2 for i, j, _ in pairs)
    partial = sum(np.corrcoef(left(i, rest), left(j, rest))[0, 1] ** 2 for i, j, rest in pairs)
    adequacy = analyze(X).adequacy
    assert adequacy.kmo == pytest.approx(plain / (plain + partial))
    assert adequacy.bartlett_chi2 == pytest.approx(-(99 - 13 / 6) * np.linalg.slogdet(np.corrcoef(X.T))[1])


def test_supplementary_columns(tmp_path, any_length):
    IRIS.to_csv(tmp_path / "t.csv", index=False)
    result = analyze(tmp_path / "t.csv", 2, labels="Petal.Width")
    scores = pd.DataFrame(pcs(result.scores))
    np.testing.assert_allclose(pcs(result.supplementary_variables)[0], scores.corrwith(IRIS["Petal.Width"]))
    centroids = scores.groupby(IRIS["Species"]).mean()
    np.testing.assert_allclose(pcs(result.categories()), centroids)
    np.testing.assert_allclose(
        pcs(result.categories("v_tests")), centroids / np.sqrt(scores.var(ddof=0) / 50 * 100 / 149)
    )
    f = stats.f_oneway(*np.split(scores.to_numpy(), 3)).statistic
    np.testing.assert_allclose(pcs(result.eta_squared)[0], 2 * f / (2 * f + 147))


@pytest.mark.parametrize("method", ["varimax", "promax"])
def test_rotated_scores_and_loadings_rebuild_the_same_rows(method):
    result = analyze("example:wine", 4)
    loadings, scores, correlations = (pcs(table, "RC") for table in result.rotated(method))
    np.testing.assert_allclose(scores @ loadings.T, pcs(result.scores) @ pcs(result.components).T, atol=1e-10)
    np.testing.assert_allclose(np.cov(scores.T), correlations, atol=1e-10)


@pytest.mark.parametrize("gaps", [False, True])
def test_weights_repeat_rows(gaps, tmp_path, any_length):
    data = IRIS.assign(w=np.arange(150) % 4)
    data.iloc[::7, 1] = np.nan if gaps else 3
    data.to_csv(tmp_path / "t.csv", index=False)
    weighted, repeated = (
        analyze(tmp_path / "t.csv", 2, weights="w"),
        analyze(data.loc[data.index.repeat(data["w"])].reset_index(drop=True), 2, exclude="w"),
    )
    tolerance = 0.02 if gaps else 1e-9  # repeats of a row have their gaps drawn separately
    np.testing.assert_allclose(weighted.eigenvalues, repeated.eigenvalues, rtol=tolerance)
    assert (weighted.limits.t2, weighted.limits.q) == pytest.approx(
        (repeated.limits.t2, repeated.limits.q), rel=tolerance
    )
    # A run of repeats is serial correlation, which widens the limits for new rows a little.
    np.testing.assert_allclose(weighted.limits[:5], repeated.limits[:5], rtol=0.15)
    np.testing.assert_allclose(
        pcs(weighted.categories("v_tests")), pcs(repeated.categories("v_tests")), rtol=10 * tolerance
    )


@pytest.mark.parametrize(("weight", "message"), [(-1, "row 9 is -1"), (np.nan, "row 9 is missing"), (0, "rows")])
def test_bad_weights(weight, message):
    with pytest.raises(EigenlensError, match=message):
        analyze(FRAME.assign(w=np.where(np.arange(100) == 9, weight, abs(np.sign(weight)) == 1)), weights="w")


def test_sparse_gives_the_dense_analysis():
    data = counts(300, 20, 0.3)
    sparse, dense = analyze(sp.csc_array(data), 3), analyze(data.toarray(), 3)
    for name in ("scores", "distances", "correlations"):
        np.testing.assert_allclose(
            getattr(sparse, name)[:, 1:].cast(float), getattr(dense, name)[:, 1:].cast(float), atol=1e-9
        )
    assert sparse.odd_rows["variables"].to_list() == dense.odd_rows["variables"].to_list()
    assert dense.monitor(data)["row"].to_list() == dense.monitor(data.toarray())["row"].to_list()


@pytest.mark.parametrize(("data", "k", "absent"), [
    (np.c_[X, X.sum(axis=1)], 4, {"adequacy", "limits.q"}),
    (X[:3], 2, {"adequacy", "limits.t2", "limits.q", "suggested.mle"}),
    (np.r_[np.eye(3), -np.eye(3)], 2, {"adequacy.kmo"}),
    (np.c_[X[:, 0], np.ones(100)], None, {"adequacy", "limits.q"}),
    (X * 1e-200, 2, set()),
])  # fmt: skip
def test_what_is_undefined_is_absent_with_a_reason(data, k, absent):
    result = analyze(data, k)
    assert absent <= result.absent.keys()
    json.dumps(result.to_dict(), allow_nan=False)
    assert "nan" not in f"{result}{result.explain()}{result._repr_html_()}".lower()
    if "limits.t2" in absent:
        with pytest.raises(UndefinedError, match="Keep fewer"):
            _ = result.odd_rows


def test_cautions():
    assert analyze(IRIS).cautions == []
    assert "PC1 and PC2" in analyze(cloud(100, [2, 2, 0.5], seed=3), 2, standardize=False).cautions[0]
    assert "proline alone has 99.8%" in analyze("example:wine", standardize=False).cautions[0]
    spoiled = FRAME.assign(name=[f"r{i}" for i in range(100)])
    spoiled.loc[41, list("abcd")] = 90
    assert "One row, r41 (row 41), has 9" in analyze(spoiled).cautions[0]


SPREADS = np.array([3, 1.8, 1, 0.6, 0.4])


@pytest.mark.parametrize(("n", "tables"), [(200, 60), (20_000, 8)])
def test_bootstrap_coverage(n, tables):
    directions = np.linalg.qr(RNG.normal(size=(5, 5)))[0]
    values, loadings = [], []
    for seed in range(tables):
        data = np.random.default_rng(seed).normal(size=(n, 5)) * SPREADS @ directions.T
        result = analyze(data, 3, standardize=False)
        intervals = result.bootstrap(100, level=0.9, seed=seed)
        true = directions[:, :3] * SPREADS[:3]
        true = (true * np.sign((true * pcs(result.loadings)).sum(axis=0))).T.ravel()
        for hits, table, truth in (
            (values, intervals.eigenvalues, SPREADS[:3] ** 2),
            (loadings, intervals.loadings, true),
        ):
            hits.extend((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy()))
    margin = 3 * np.sqrt(0.09 / len(values))
    assert abs(np.mean(values) - 0.9) < margin
    assert abs(np.mean(loadings) - 0.9) < margin
    assert result.bootstrap(100, level=0.9, seed=seed).loadings.equals(intervals.loadings)


@pytest.mark.parametrize(
    "spreads", [SPREADS, np.r_[9, 7, 1, np.full(40, 0.2)]]
)  # the second defeats Jackson and Mudholkar
@pytest.mark.parametrize("n", [40, 1000])
def test_false_alarm_rates(spreads, n):
    fitted, new = [], []
    for seed in range(40):
        data = cloud(n + 300, spreads, seed=seed)
        result = analyze(data[:n], 2, standardize=False)
        for rates, table in ((fitted, result.distances), (new, result.model.distances(data[n:]))):
            rates.append(table.select("over_T2", "over_Q").to_numpy().mean(axis=0))
    np.testing.assert_allclose([np.mean(fitted, axis=0), np.mean(new, axis=0)], 0.05, atol=0.02 if n == 40 else 0.007)


@pytest.mark.parametrize(("n", "d"), [(40, 400), (100, 50), (400, 40)])
def test_the_q_limit_for_new_rows_holds_when_components_reach_into_the_noise(n, d):
    rates = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = rng.normal(size=(n + 1000, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=(n + 1000, d))
        model = analyze(data[:n]).model
        rates.append(model.distances(data[n:])["over_Q"].mean())
        assert model.distances(data[n:] + 3 * rng.normal(size=(1000, d)))["over_Q"].mean() > 0.95
    assert 0.015 < np.mean(rates) < 0.08


@pytest.mark.parametrize("level", [0.2, 2e5])
def test_the_units_of_a_constant_column_do_not_enter_q(level):
    model = analyze(FRAME.assign(stuck=level), 2).model
    np.testing.assert_allclose(model.distances(FRAME.assign(stuck=2 * level))["Q"], analyze(FRAME, 2).distances["Q"])


def test_cautions_about_weights_and_limits():
    assert not analyze(FRAME.assign(w=1), 2, weights="w").cautions
    assert "these 100 rows as 100,000" in analyze(FRAME.assign(w=1000), 2, weights="w").cautions[-1]
    result = analyze(counts(2000, 100, 0.03), 3, confidence=0.99)
    assert f"{len(result.odd_rows) / 2000:.1%} of the fitted rows are over a limit" in result.cautions[-1]


@pytest.mark.parametrize("values", [45000 + np.arange(100) / 24, 1.7e9 + 60 * np.arange(100)])
def test_a_clock_in_numbers_is_no_measurement(values):
    assert analyze(FRAME.assign(Timestamp=values)).set_aside == {"Timestamp": "dates or times"}
    assert not analyze(FRAME.assign(reaction_time=RNG.permutation(values))).set_aside


def test_columns_by_pattern_and_by_list():
    data = FRAME.set_axis(["Q1", "Q2", "Q3", "a,b"], axis=1).assign(age=X[:, 0] ** 2, size=X[:, 1] ** 2)
    assert analyze(data, columns="Q*", exclude="Q2").columns == ["Q1", "Q3"]
    assert analyze(data, labels=["age, size", "a,b"]).columns == ["Q1", "Q2", "Q3"]
    with pytest.raises(EigenlensError, match=r"no column 'R\*'"):
        analyze(data, columns="R*")


def test_a_label_of_a_few_numbers_also_counts_as_groups():
    coded, named = (analyze(FRAME.assign(sex=values * 50), 2, labels="sex") for values in ([1, 2], ["1", "2a"]))
    np.testing.assert_allclose(pcs(coded.eta_squared), pcs(named.eta_squared))
    np.testing.assert_allclose(pcs(coded.supplementary_variables) ** 2, pcs(coded.eta_squared))
