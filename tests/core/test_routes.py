"""Every route keeps the contract on every kind of hard data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import assert_contract, assert_fits, cloud, counts, prepared

from eigenlens import PCA, ConvergenceError, TooLargeError
from eigenlens.core import keep, memory, narrow, threads
from eigenlens.core.blocks.dense import DenseBlock
from eigenlens.core.contract import SINGLE
from eigenlens.core.fit import fit
from eigenlens.core.moments import Centre
from eigenlens.core.settings import Settings
from eigenlens.core.solvers import lanczos, plan, symmetric
from eigenlens.data.inputs import as_rows

N, D = 700, 450
FALLING = np.arange(1, D + 1) ** -0.5


def exact_spectrum(spreads):
    rows = cloud(N, np.ones(len(spreads)))
    directions = np.linalg.qr(cloud(D, np.ones(len(spreads)), seed=1))[0]
    return np.linalg.qr(rows - rows.mean(axis=0))[0] * spreads @ directions.T


def with_outliers():
    X = cloud(N, FALLING)
    X[:3] += 1e3
    return X


DATA = {
    "falling": lambda: cloud(N, FALLING),
    "offset": lambda: cloud(N, FALLING) + 3e3,
    "flat": lambda: cloud(N, np.ones(D)),
    "steep": lambda: cloud(N, 10.0 ** -np.arange(0, 15, 0.5), D),
    "one dominant": lambda: cloud(N, np.r_[3e3, FALLING[1:]]),
    "low rank": lambda: cloud(N, [3, 2, 1], D),
    "repeated": lambda: exact_spectrum(np.r_[np.full(19, 2.0), FALLING[:300]]),
    "mixed units": lambda: cloud(N, FALLING) * np.logspace(-6, 3, D),
    "discrete": lambda: (cloud(N, FALLING) > 0.1) * 0.3,
    "heavy tails": lambda: cloud(N, FALLING) ** 5,
    "outliers": with_outliers,
    "constant columns": lambda: np.c_[cloud(N, FALLING), np.full((N, 2), 0.1), np.zeros(N)],
}


def fit_by(route, X, k, weights=None, **options):
    return fit(as_rows(X, weights).source, Settings(keep.rule(k), **options), plan.Plan(route, "forced")).model


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("kind", DATA)
def test_dense(route, dtype, kind, as_if_large):
    X = DATA[kind]().astype(dtype)
    model = fit_by(route, X, 22)
    assert_contract(model.components, model.variances, X)


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("options", [{"standardize": True}, {"center": False}, {"standardize": True, "center": False}])
def test_options_and_weights(route, layout, options, any_size):
    X = counts(400, 260, 0.1).toarray()
    X[:, 0] += 0 if "center" in options else 1e7
    X[:, 1] = 0
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = fit_by(route, layout(X), 5, weights, **options)
    assert_contract(model.components, model.variances, np.repeat(X, weights, axis=0), **options)


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize(("unit", "dtype"), [(1e-200, "f8"), (1e200, "f8"), (1e-25, "f4"), (1e25, "f4")])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_extreme_units(route, unit, dtype, layout, as_if_large):
    X = cloud(350, FALLING[:300])
    plain, scaled = fit_by("covariance", X, 3), fit_by(route, layout((X * unit).astype(dtype)), 3)
    np.testing.assert_allclose(scaled.deviations / unit, plain.deviations, rtol=1e-5)
    np.testing.assert_allclose(scaled.components, plain.components, atol=1e-3)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
@pytest.mark.parametrize("offset", [0, 5, 1e4])  # a far column must be shifted, which takes another path
def test_krylov_between_the_rows_of_wide_sparse_data(offset, options, layout, dtype, any_size):
    X = counts(300, 1000, 0.04).toarray().astype(dtype)
    X[:, 0] += offset * (X[:, 0].std() + 0.01)
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = fit_by("krylov", layout(X), 6, weights, **options)
    assert_contract(model.components, model.variances, np.repeat(X, weights, axis=0), **options)


@pytest.mark.parametrize("fraction", [0.1, 0.45])
def test_krylov_finds_a_fraction(fraction):
    X = cloud(1200, np.arange(1, 901) ** -0.5)
    assert fit_by("krylov", X, fraction).k == fit_by("covariance", X, fraction).k


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (450, 450)])
@pytest.mark.parametrize("rank", [3, 40])
def test_all_components(shape, rank, dtype, any_size):
    X = (cloud(shape[0], np.logspace(0, -8, rank), shape[1]) + 1).astype(dtype)
    assert_fits(PCA().fit(X), X)


@pytest.mark.parametrize("route", ["covariance", "gram"])
@pytest.mark.parametrize("shape", [(130, 120), (120, 120), (120, 130)])
@pytest.mark.parametrize("last", [1e-3, 1e-9, 1e-17])
@pytest.mark.parametrize("rank", [50, 120])
def test_the_small_components_of_square_data_are_mended(rank, last, shape, route):
    X, weights = cloud(shape[0], np.geomspace(1, last, rank), shape[1]), 1 + np.arange(shape[0]) % 2
    X[:, 3] = 5
    model = fit_by(route, X, None, weights)
    assert "qr" in model.solver
    assert_contract(model.components, model.variances, np.repeat(X, weights, axis=0))


@pytest.mark.parametrize("standardize", [False, True])
def test_partial_fit_continues_from_mended_components(standardize):
    X = cloud(150, np.geomspace(1, 1e-11, 100)) * np.linspace(1, 30, 100) + 1
    pca = PCA(standardize=standardize).fit(X[:120])
    assert pca.solver_ == "qr"
    assert_fits(pca.partial_fit(X[120:]), X)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
def test_a_few_small_components_of_tall_data_are_mended(noise, standardize, any_size):
    X = np.abs(cloud(5000, FALLING[:48]))
    X = X / X.sum(axis=1, keepdims=True) + noise * cloud(5000, np.ones(48), seed=1)
    pca = PCA(standardize=standardize).fit(X[:4000])
    assert_fits(pca, X[:4000])
    assert_fits(pca.partial_fit(X[4000:]), X)


@pytest.mark.parametrize("shape", [(200, 200), (200, 220), (220, 200)])
def test_float32_eigenpairs_of_square_noise_are_mended(shape):
    X = np.random.default_rng(0).standard_normal(shape, "f4")
    assert_fits(PCA().fit(X), X)


def test_components_past_the_rank_of_full_sparse_data():
    X = (np.random.default_rng(0).random((300, 340)) < 0.3) * 0.7
    X = sp.csr_array(X + 5 * X.std())
    assert_fits(PCA().fit(X), X)


@pytest.mark.parametrize("kind", ["discrete", "heavy tails", "rare", "twins", "offset"])
def test_rounding_to_integers_keeps_the_contract(kind):
    base = cloud(33_000, np.arange(1, 129) ** -0.5)
    X = {
        "discrete": lambda: np.sign(base) * 0.3,
        "heavy tails": lambda: base**7,
        "rare": lambda: (base > 0.6) * 0.7,
        "twins": lambda: np.c_[base[:, :64], base[:, :64] + 0.01 * base[:, 64:]],
        "offset": lambda: base + np.linspace(0, 300, len(base))[:, None],
    }[kind]().astype("f4")
    assert_fits(PCA(100).fit(X), X)


@pytest.mark.parametrize("k", [0.95, 0.99])
def test_rounding_is_undone_where_its_residuals_would_be_too_large(k, monkeypatch):
    monkeypatch.setattr(plan, "may_round", lambda *_: True)
    X = cloud(6000, np.linspace(1, 0.2, 768)).astype("f4")
    assert_fits(PCA(k).fit(X), X)


@pytest.fixture
def precisions(monkeypatch):
    """Those in which the rows are summarised, pass by pass."""
    asked, summarize = [], DenseBlock.summarize
    monkeypatch.setattr(DenseBlock, "threaded_from", 10**9)
    monkeypatch.setattr(DenseBlock, "summarize", lambda *given: asked.append(given[2].name) or summarize(*given))
    return asked


def test_float32_is_skipped_where_the_rounded_products_show_that_it_would_fail_too(precisions, monkeypatch):
    monkeypatch.setattr(plan, "skips_float32", lambda *_: False)
    X = cloud(17_000, 0.7 ** np.arange(128) + 1e-3).astype("f4")
    assert_fits(PCA(25).fit(X), X)
    assert precisions == ["float32", "float64"]


@pytest.mark.parametrize(("strong", "precision"), [(15, "float64"), (40, "float32")])
def test_a_sample_foresees_components_that_reach_into_faint_noise(strong, precision, precisions):
    X = cloud(6000, np.where(np.arange(128) < strong, 1, 1e-3)).astype("f4")
    assert_fits(PCA(25).fit(X), X)
    assert precisions == [precision]


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [2, 7, 15, 41])
def test_narrow_cross_products(d, order, is_wide, monkeypatch):
    monkeypatch.setattr(threads, "blas_is_wide", lambda: is_wide)
    rows = np.asarray(cloud(2**16 // d + 77, FALLING[:d]), order=order)
    np.testing.assert_allclose(narrow.cross_products(rows), np.einsum("ij,ik", rows, rows), atol=1e-9)


def test_long_scores_are_the_same_if_formed_transposed(monkeypatch, as_if_large):
    monkeypatch.setattr(threads, "blas_is_wide", lambda: True)
    X = cloud(1200, FALLING)
    pca = PCA(90).fit(X)
    np.testing.assert_allclose(pca.transform(X), prepared(X) @ pca.components_.T, atol=1e-12)


@pytest.mark.parametrize("start", [0, 1_700_000_000_000_000_000])
def test_krylov_keeps_every_digit_of_a_mixed_frame(start):
    X, ticks = cloud(N, FALLING), np.arange(N) ** 2 % 7
    model = fit_by("krylov", pd.DataFrame(X).add_prefix("x").assign(time=ticks + start), 5)
    assert_contract(model.components, model.variances, np.c_[X, ticks])


def test_float32_krylov_invents_nothing_past_the_rank():
    X = counts(12, 900, 0.05).astype("f4")[np.random.default_rng(0).integers(0, 12, 6000)]
    model = fit_by("krylov", X, 20)
    assert_contract(model.components, model.variances, X)
    assert not model.variances[11:].any()


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize(("value", "dtype"), [(1e10, "f4"), (9.97e36, "f4"), (9.97e36, "f8")])
def test_a_row_without_weight_has_no_effect(route, value, dtype):
    X = cloud(400, FALLING[:300]).astype(dtype)
    X[0] = value
    model = fit_by(route, X, 3, np.arange(400) > 0)
    assert_contract(model.components, model.variances, X[1:])


@pytest.mark.parametrize(
    ("shape", "k", "route"), [((5000, 30), 3, "covariance"), ((50, 4000), 20, "gram"), ((3000, 2500), 2, "krylov")]
)
def test_the_planner_picks_by_shape_and_says_why(shape, k, route):
    pca = PCA(k).fit(cloud(shape[0], FALLING[:30], shape[1]))
    assert pca.solver_ == route
    assert f"{shape[1]:,}" in pca.solver_reason_


def test_slow_convergence_falls_back_or_is_an_error():
    X, settings = cloud(N, np.ones(D)), Settings(keep.fixed(5))
    model = fit(as_rows(X).source, settings, plan.Plan("krylov", "", "covariance", budget=3)).model
    assert model.solver == "covariance"
    assert_contract(model.components, model.variances, X)
    with pytest.raises(ConvergenceError, match="did not converge"):
        fit(as_rows(X).source, settings, plan.Plan("krylov", "", None, budget=3))


def test_a_job_too_large_for_memory_is_refused_unread(monkeypatch):
    monkeypatch.setattr(memory, "capacity", lambda: 2**33)
    with pytest.raises(TooLargeError, match=r"GB of memory.*Ask for"):
        PCA().fit(np.broadcast_to(np.nan, (200_000, 100_000)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("gap", [0, 1e-8, 1e-6, 1e-4, 1e-3])
@pytest.mark.parametrize("copies", [2, 3, 5])
def test_the_smallest_lanczos_block_finds_every_member_of_a_cluster(copies, gap, dtype):
    spreads = np.r_[3, 2 * (1 + gap * np.arange(copies)), FALLING[:200]]
    X = sp.csr_array(exact_spectrum(spreads).astype(dtype))
    source = as_rows(X).source
    source.block.compiled = False
    model = fit(source, Settings(keep.fixed(copies + 3)), plan.Plan("krylov", "")).model
    assert_contract(model.components, model.variances, X)


@pytest.mark.parametrize("seed", range(8))
def test_the_smallest_lanczos_block_waits_for_an_eigenvalue_that_it_barely_sees(seed):
    """The fourth and fifth are close, and the start holds 4% as much of the fourth as of the others."""
    values = np.r_[1, 0.98, 0.96, 0.94, 0.9395, np.linspace(0.93, 0.1, 295)]
    axes = []

    def times(vectors, _):
        if not axes:
            spanning = np.random.default_rng(seed).standard_normal((300, 300))
            spanning[:, 0] -= 0.96 * vectors @ (vectors.T @ spanning[:, 0])
            axes.append(np.roll(np.linalg.qr(spanning)[0], 3, axis=1))
        return axes[0] * (values / values.sum()) @ (axes[0].T @ vectors)

    found = lanczos.leading(lanczos.Operator(times, 300, 2, 1e9), lambda _: 4, SINGLE, SINGLE.dtype, 1000)
    np.testing.assert_allclose(found.values * values.sum(), values[:4], rtol=2e-4)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("k", [3, 25, 200, 0.9])
@pytest.mark.parametrize("kind", DATA)
def test_only_the_wanted_eigenvectors(kind, k, dtype, monkeypatch):
    monkeypatch.setattr(symmetric, "SMALL_MATRIX", 10**6)  # no Lanczos
    monkeypatch.setattr(symmetric, "LARGE_MATRIX", 0)  # LAPACK's steps, in float32 where that may do
    X = DATA[kind]().astype(dtype)
    model = fit_by("covariance", X, k)
    assert_contract(model.components, model.variances, X)


@pytest.mark.parametrize("route", ["covariance", "gram"])
@pytest.mark.parametrize(("ratio", "k"), [(0.425, 10), (0.6, 15), (0.8, 25), (0.85, 31)])
@pytest.mark.parametrize("seed", range(4))
def test_lanczos_on_formed_products_resolves_a_steep_float32_spectrum(route, ratio, k, seed, monkeypatch):
    monkeypatch.setattr(symmetric, "_direct_cost", lambda *_: 1e9)
    X = cloud(620, ratio ** np.arange(60), 500, seed).astype("f4")
    model = fit_by(route, X, k)
    assert_contract(model.components, model.variances, X)


def test_a_guess_that_is_too_low_costs_no_components():
    X, settings = cloud(N, FALLING), Settings(keep.rule(0.8), has_scipy=True)
    model = fit(as_rows(X).source, settings, plan.Plan("covariance", "", guess=2)).model
    assert model.shares[: model.k - 1].sum() < 0.8 <= model.shares[: model.k].sum()
    assert_contract(model.components, model.variances, X)


@pytest.mark.parametrize(("spreads", "route"), [(0.7 ** np.arange(60), "krylov"), (np.ones(900), "covariance")])
def test_the_planner_guesses_what_a_fraction_needs(spreads, route):
    assert PCA(0.9).fit(cloud(2500, spreads, 900)).solver_ == route


def near_copies(n, d, differing, seed):
    """Two-valued columns that agree in all but a share of their rows. Their equal products all round the same way."""
    rng = np.random.default_rng(seed)
    rate = rng.uniform(0.05, 0.5)
    return ((rng.random((n, 1)) < rate) ^ (rng.random((n, d)) < rate * differing)) * rng.uniform(0.1, 3, d)


@pytest.mark.parametrize("order", "CF")
def test_float32_columns_of_two_values(order, any_size):
    for seed in range(24):
        X = near_copies(20_000, 8, 0.02, seed).astype("f4", order)
        assert_fits(PCA(7).fit(X), X)


@pytest.mark.parametrize("transposed", [False, True])
def test_long_sparse_sums_of_equal_terms(transposed, any_size):
    rare = sp.random_array((60_000, 40), density=0.002, rng=np.random.default_rng(0))
    for seed in range(3):
        X = sp.hstack([sp.csr_array(near_copies(60_000, 2, 5e-5, seed)), rare], "csr")
        pca = PCA(41 if transposed else 42).fit(X := X.T if transposed else X)
        lengths = np.linalg.norm(np.ascontiguousarray(pca.components_ @ prepared(X).T), axis=1)
        np.testing.assert_allclose(pca.singular_values_, lengths, rtol=1e-9, atol=1e-13 * lengths[0])


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("columns", [50, 50_000])  # the wider is too wide to fuse the two products
def test_float32_products_with_a_common_category(layout, columns):
    category = np.arange(120_000) % 7 // 5
    block = as_rows(layout(sp.eye_array(columns, dtype="f4", format="csr")[category])).source.block
    vectors, zero = np.random.default_rng(0).random((columns, 8)).astype("f4").astype(float), np.zeros(columns)
    product = block.normal_product(Centre(zero, zero), vectors, SINGLE.dtype)
    np.testing.assert_allclose(product[:2], np.bincount(category)[:, None] * vectors[:2], rtol=1e-5)


def test_float32_with_a_stuck_sensor():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(80_000, 12)) * np.r_[np.ones(9), np.full(3, 0.01)]
    X[:, 1] = X[:, 0] + 0.07 * rng.normal(size=len(X))
    X[30_000:33_000, :2] = 6.7, 6.72
    assert_fits(PCA(9).fit(X := X.astype("f4")), X)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_float32_one_hot_rows_sorted_by_category(layout):
    n, shares = 600_000, np.array([0.5, 0.3, 0.15, 0.05])
    X = layout((np.ones(n, "f4"), (np.arange(n), np.repeat(np.arange(4), (shares * n).astype(int)))), (n, 5000))
    exact = np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[:0:-1]
    np.testing.assert_allclose(PCA(3, ddof=0).fit(X).explained_variance_, exact, rtol=5e-5)


@pytest.mark.parametrize(("least", "skips"), [(0.5, False), (0.003, True)])
def test_a_sample_tells_whether_float32_would_lose_the_last_components(least, skips):
    X = cloud(6000, np.geomspace(1, least, 50)).astype("f4")
    assert plan.skips_float32(as_rows(X).source, keep.EVERYTHING) == skips
    assert_fits(pca := PCA().fit(X), X)
    assert "float64" not in pca.solver_reason_  # neither is summed twice


def test_one_small_component_beside_those_past_the_rank():
    for seed in range(12):
        rows = np.linalg.qr(cloud(260, np.ones(150), seed=seed))[0] * np.r_[np.linspace(1, 0.7, 149), 0.04]
        X = (rows @ np.linalg.qr(cloud(180, np.ones(150), seed=seed))[0].T).astype("f4")
        assert_fits(PCA(center=False).fit(X), X)
