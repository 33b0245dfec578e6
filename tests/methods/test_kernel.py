import importlib.util
import inspect
import itertools
import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal, getcontext

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import decomposition as peer
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import check_estimator

from eigenlens import PCA, KernelPCA, analyze, load
from eigenlens.data.inputs import as_block, as_rows
from eigenlens.errors import EigenlensError, Option, TooLargeError, UndefinedError
from eigenlens.matrix.dense import DenseBlock
from eigenlens.matrix.native import loader
from eigenlens.matrix.stream import Stream
from eigenlens.methods import kernel
from eigenlens.methods.kernel import Kernel, KernelDecomposition, exact, gram
from eigenlens.progress import progress
from eigenlens.solvers import rank
from eigenlens.solvers.problem import Settings
from eigenlens.stored import Fields, Invalid

KERNELS = ["rbf", "poly", "sigmoid", "cosine", "linear"]


def clusters(n, d=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(5, d))[rng.integers(5, size=n)] + rng.normal(size=(n, d)) / np.arange(1, d + 1) ** 0.5


def counts(n, d=300, seed=0):
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(-4.5, 1.2, (4, d))[rng.integers(4, size=n)]
    return sp.csr_array(rng.poisson(rates).astype(float))


def rings(n, seed=0):
    rng, outer = np.random.default_rng(seed), np.arange(n) % 2
    angle, radius = rng.uniform(0, 2 * np.pi, n), 0.3 + 0.7 * outer + rng.normal(0, 0.04, n)
    names = {"id": [f"s{row}" for row in range(n)], "ring": np.where(outer, "outer", "inner")}
    return pl.DataFrame(names | {"x": radius * np.cos(angle), "y": radius * np.sin(angle)})


def fitted(X, k=4, name="rbf", gamma=None, weights=None, n_landmarks=None, **settings):
    source = as_rows(X, weights).source
    return kernel.fit(source, Settings(rank.rule(k), **settings), Kernel(name, gamma), n_landmarks).decomposition


def centred_spectrum(matrix):
    matrix = matrix - matrix.mean(axis=0)
    return np.linalg.eigvalsh((matrix - matrix.mean(axis=1, keepdims=True)).astype(float))[::-1]


def statistics(model, X):
    found = model.distances(as_block(X))
    return model.t2(found[:, :-1] * model.total_deviation), found[:, -1] * model.total_deviation**2


@pytest.fixture(params=["whole", "tiles", "compiled"])
def any_route(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(exact, "WHOLE_UP_TO", 0)
        monkeypatch.setattr(gram, "TILE", 64)
        monkeypatch.setattr(gram, "KEPT_BYTES", 100_000)
    if request.param == "compiled":
        monkeypatch.setattr(gram, "COMPILED_FROM", 0)


@pytest.mark.parametrize("name", KERNELS)
def test_agrees_with_scikit_learn_down_to_the_signs(name, any_route):
    X = clusters(391) + 0.3
    ours, theirs = (each(4, kernel=name, eigen_solver="dense").fit(X[:350]) for each in (KernelPCA, peer.KernelPCA))
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=2e-9)
    np.testing.assert_allclose(ours.eigenvectors_, theirs.eigenvectors_, atol=1e-6)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    scores = theirs.transform(X[:350])
    np.testing.assert_allclose(ours.explained_variance_, scores.var(axis=0, ddof=1))
    if name != "sigmoid":
        total = centred_spectrum(pairwise_kernels(X[:350], metric=name)).sum()
        np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.eigenvalues_ / total)


@pytest.mark.parametrize("gamma", [1e-2, 0.2, 3, 1e3])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_residuals_keep_the_contract_at_any_width(gamma, dtype, any_route):
    X = np.round(clusters(380, 3), 1).astype(dtype)  # with repeated rows
    model = KernelPCA(12, kernel="rbf", gamma=gamma).fit(X)
    V, L = model.eigenvectors_.astype(float), model.eigenvalues_.astype(float)
    matrix = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    images = matrix @ (V - V.mean(axis=0))
    relative, floor = (1e-7, 1e-13) if dtype == "f8" else (2e-4, 1e-6)
    assert model.eigenvalues_.dtype == model.transform(X).dtype == dtype
    assert np.all(np.linalg.norm(images - images.mean(axis=0) - V * L, axis=0) <= relative * L + floor * L[0])
    np.testing.assert_allclose(L, centred_spectrum(matrix)[:12], rtol=relative)


def test_finds_every_one_of_many_far_and_nearly_equal_clusters(any_route):
    rng = np.random.default_rng(0)
    X = 30 * rng.normal(size=(39, 4)).repeat(10, axis=0) + 0.3 * rng.normal(size=(390, 4))
    expected = centred_spectrum(np.exp(-cdist(X, X, "sqeuclidean") / 4))[:5]
    np.testing.assert_allclose(KernelPCA(5, kernel="rbf").fit(X).eigenvalues_, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "scale", "offset"),
    [(name, 1, 1e7) for name in ("rbf", "poly", "cosine", "linear")] + [("rbf", 1e-7, 0), ("poly", 1e-7, 0)],
)
def test_offset_and_tiny_data_against_sixty_digits(name, scale, offset):
    getcontext().prec = 60
    X = clusters(40, 4) * scale + offset
    rows = np.array([[Decimal(cell) for cell in row] for row in X])
    inner = rows @ rows.T
    squares = inner.diagonal()
    matrix = {
        "rbf": lambda: np.exp((2 * inner - squares - squares[:, None]) / 4),
        "poly": lambda: (inner / 4 + 1) ** 3,
        "cosine": lambda: inner / np.sqrt(squares * squares[:, None]),
        "linear": lambda: inner,
    }[name]()
    model = KernelPCA(3, kernel=name).fit(X)
    np.testing.assert_allclose(model.eigenvalues_, centred_spectrum(matrix)[:3], rtol=1e-8)
    found = replace(model._model.decomposition, recall=None).project(DenseBlock(X))
    np.testing.assert_allclose(found / model.eigenvalues_**0.5, model.eigenvectors_, atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_one_huge_value_does_not_blur_the_other_rows(form, any_route):
    X = counts(200).toarray()
    X[:100, 0] = 1e9
    X[0, 1] = 1e12
    expected = centred_spectrum(np.exp(-0.05 * cdist(X, X, "sqeuclidean")))[:3]
    np.testing.assert_allclose(KernelPCA(3, kernel="rbf", gamma=0.05).fit(form(X)).eigenvalues_, expected, rtol=1e-9)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("center", [False, True])
def test_sparse_rows_give_what_dense_ones_do(name, center, any_route):
    X = sp.hstack([counts(230), 1e3 * center + clusters(230, 1)], format="csr")
    ours, dense = (fitted(each, 3, name, center=center, standardize=center) for each in (X[:200], X[:200].toarray()))
    assert sp.issparse(ours.gram.rows)
    expected = dense.distances(as_block(X.toarray()))
    for model, rows in itertools.product((ours, dense), (X, X.tocsc(), X.toarray())):
        np.testing.assert_allclose(model.distances(as_block(rows)), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_weights_are_repeats(name, any_route):
    X, weights = clusters(150), np.random.default_rng(0).integers(0, 4, 150)
    ours = fitted(X, name=name, weights=weights, standardize=True)
    repeated = fitted(X.repeat(weights, axis=0), name=name, standardize=True)
    assert ours.kernel == repeated.kernel and ours.gram.n == np.count_nonzero(weights)
    np.testing.assert_allclose(ours.eigenvalues, repeated.eigenvalues, rtol=1e-8)
    np.testing.assert_allclose(ours.loadings, repeated.loadings, atol=1e-6)
    np.testing.assert_allclose(ours.distances(DenseBlock(X)), repeated.distances(DenseBlock(X)), atol=1e-5)


def test_callable_and_precomputed_kernels(any_route):
    X = clusters(90)
    matrix = np.exp(-0.2 * cdist(X, X[:70], "cityblock"))
    expected = peer.KernelPCA(3, kernel="precomputed").fit(matrix[:70]).transform(matrix)
    own = KernelPCA(3, kernel=lambda x, y, rate: np.exp(-rate * np.abs(x - y).sum()), kernel_params={"rate": 0.2})
    np.testing.assert_allclose(own.fit(X[:70]).transform(X), expected, atol=1e-6)
    given = KernelPCA(3, kernel="precomputed").fit(matrix[:70])
    np.testing.assert_allclose(given.transform(matrix), expected, atol=1e-6)
    for model in (own, given):
        with pytest.raises(EigenlensError, match="pickle"):
            model.save("never-written.npz")


def test_a_linear_kernel_gives_plain_pca():
    X = clusters(500) + 100
    ours, plain = fitted(X, 3, "linear", standardize=True), PCA(3, standardize=True).fit(X)._model.decomposition
    for name in ("components", "eigenvalues", "loadings", "correlations", "total_deviation", "residual_ratio"):
        np.testing.assert_allclose(getattr(ours, name), getattr(plain, name), atol=1e-7, err_msg=name)
    np.testing.assert_allclose(ours.distances(DenseBlock(X + 1)), plain.distances(DenseBlock(X + 1)), atol=1e-7)


def test_the_default_keeps_the_rank_of_a_long_table():
    X = clusters(50_000, 4)
    model = KernelPCA().fit(np.column_stack([X, X[:, 0] - X[:, 1]]))
    assert model.eigenvalues_.shape == (4,)
    np.testing.assert_allclose(model.explained_variance_ratio_.sum(), 1)


def test_correlations_and_residuals_are_as_defined():
    X = clusters(320)
    model = fitted(X[:300], gamma=0.2)
    scores = model.project(DenseBlock(X))
    np.testing.assert_allclose(model.correlations, np.corrcoef(X[:300].T, scores[:300].T)[:6, 6:], atol=1e-9)
    matrix = np.exp(-0.2 * cdist(X, X[:300], "sqeuclidean"))
    lengths = 1 - 2 * matrix.mean(axis=1) + matrix[:300].mean()
    for k in (4, 2):
        np.testing.assert_allclose(statistics(model.leading(k), X)[1], lengths - np.sum(scores[:, :k] ** 2, axis=1))
    with pytest.raises(UndefinedError, match="cannot be turned back"):
        model.require("reconstruction")


@pytest.mark.parametrize("form", [clusters, counts])
def test_fitted_rows_are_not_computed_again(form, monkeypatch):
    X = form(450)
    model, some = fitted(X), as_block(X[np.arange(449, 0, -7)])
    expected = replace(model, recall=None).distances(some)
    monkeypatch.setattr(gram.Gram, "at", None)
    np.testing.assert_allclose(model.distances(some), expected, atol=1e-10)


@pytest.mark.parametrize("name", ["rbf", "poly", "cosine"])
@pytest.mark.parametrize("gamma", [0.1, 1e-6])
def test_q_is_shared_by_its_gradient(name, gamma):
    X = clusters(200)
    model, new = fitted(X, 2, name, gamma), clusters(203)[200:] + 0.5
    steps = 1e-3 * np.eye(6)
    slopes = np.column_stack([statistics(model, new + step)[1] - statistics(model, new - step)[1] for step in steps])
    (for_t2, for_q), (t2, q) = model.distance_parts(new - X.mean(axis=0)), statistics(model, new)
    np.testing.assert_allclose(for_t2.sum(axis=1), t2)
    np.testing.assert_allclose(for_q / q[:, None], slopes**2 / np.sum(slopes**2, axis=1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("fault", [8, 1e3, 1e200])
def test_a_wrong_value_is_flagged_and_named(fault):
    X = clusters(400)
    model, row = fitted(X), X[:1] + fault * np.eye(6)[3]
    assert statistics(model, row)[1] > kernel.limits(model, 0.99).q_new
    assert model.distance_parts(row - X.mean(axis=0))[1].argmax() == 3


@pytest.mark.parametrize(("n", "d", "k", "least"), [(150, 3, 5, 0.02), (150, 60, 20, 0), (2500, 6, 20, 0.02)])
def test_limits_flag_about_the_nominal_share_of_new_rows(n, d, k, least):
    shares = []
    for seed in range(1 + 600 // n):
        X = np.exp(clusters(n + 2000, d, seed) / 2)
        model = fitted(X[:n], k)
        limits, (t2, q) = kernel.limits(model, 0.95), statistics(model, X[n:])
        shares.append([np.mean(t2 > limits.t2_new), np.mean(q > limits.q_new)])
    over_t2, over_q = np.mean(shares, axis=0)
    assert over_q == pytest.approx(0.05, abs=0.03)
    assert least < over_t2 < 0.08  # its limit is never below that for fitted rows, which new ones may repeat


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_width_tells_rings_apart(seed):
    X, outer = 10.0 ** (3 * seed) * rings(300, seed).select("x", "y").to_numpy(), np.arange(300) % 2
    model = fitted(X, 3)
    assert np.abs(np.corrcoef(outer, model.project(DenseBlock(X)).T)[0, 1:]).max() > 0.95
    assert f"gamma {model.kernel.gamma:g}" in model.reason


@pytest.mark.parametrize(
    "X", [make_moons(300, noise=0.05, random_state=0)[0], np.random.default_rng(0).normal(size=(60, 2000)), np.eye(8)]
)
def test_the_chosen_width_is_of_the_order_of_the_distances_and_ignores_a_wild_row(X):
    gamma = fitted(X, 2).kernel.gamma
    assert 0.5 < gamma * np.median(cdist(X, X, "sqeuclidean")) < 4
    if len(X) > 50:
        assert fitted(np.vstack([X, X[:1] + 1e9]), 2).kernel.gamma == pytest.approx(gamma, rel=0.2)


@pytest.mark.parametrize("name", ["rbf", "sigmoid"])
@pytest.mark.parametrize("fraction", [0.5, 0.95])
def test_a_fraction_of_the_variance(name, fraction, any_route):
    X = clusters(380)
    model = fitted(X, fraction, name, 0.2 if name == "rbf" else 0.01)
    assert model.variance_ratios[: model.k - 1].sum() < fraction <= model.variance_ratios[: model.k].sum()


def test_landmarks_stream_and_report_about_their_true_error():
    X = clusters(2500)
    model, truth = fitted(X, gamma=0.3, n_landmarks=100), fitted(X, gamma=0.3)
    error = np.max(1 - model.eigenvalues / truth.eigenvalues)
    assert 1e-4 < error < 0.1 and model.landmark_error == pytest.approx(error, rel=0.3)
    assert model.gram.n == 100 and "100 landmarks" in model.reason
    np.testing.assert_allclose(model.project(DenseBlock(X)).var(axis=0, ddof=1), model.eigenvalues)
    stream = Stream(lambda: (DenseBlock(X[top : top + 700], None, top) for top in range(0, 2500, 700)), 6)
    streamed = kernel.fit(stream, Settings(rank.fixed(4)), Kernel("rbf", 0.3), 100).decomposition
    np.testing.assert_allclose(streamed.distances(DenseBlock(X)), model.distances(DenseBlock(X)), atol=1e-8)
    estimator = KernelPCA(4, kernel="rbf", gamma=0.3, n_landmarks=100)
    np.testing.assert_allclose(estimator.fit_transform(X), estimator.transform(X), atol=1e-9)


def test_the_kernel_matrix_is_never_whole_and_progress_is_told():
    X, told = clusters(6000), []
    KernelPCA(3, kernel="rbf").fit(X[:2100])  # loads the compiled product
    token = progress.set(told.append)
    tracemalloc.start()
    KernelPCA(3, kernel="rbf").fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    progress.reset(token)
    assert peak < len(X) ** 2 and 0 < told[0] < told[-1] == 1


@pytest.mark.parametrize(("n", "k"), [(40_000_000, 2), (400_000, None)])
def test_a_job_of_hours_is_refused_with_the_remedy(n, k):
    X = np.broadcast_to(np.arange(n, dtype="u1")[:, None], (n, 2))
    with pytest.raises(TooLargeError, match="hours") as refusal:
        KernelPCA(k, kernel="rbf").fit(X)
    assert Option("n_landmarks", 1000) in refusal.value.remedies


@pytest.mark.parametrize("name", ["rbf", "poly", "linear", "cosine"])
@pytest.mark.parametrize("whole_up_to", [3000, 0])
def test_inverse_transform(name, whole_up_to, monkeypatch):
    monkeypatch.setattr("eigenlens.methods.kernel.preimage.WHOLE_UP_TO", whole_up_to)
    X = clusters(330) + 2
    ours, theirs = (
        each(4, kernel=name, alpha=0.01, fit_inverse_transform=True).fit(X[:300])
        for each in (KernelPCA, peer.KernelPCA)
    )
    scores = theirs.transform(X)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-3)


@pytest.mark.parametrize("form", [clusters, counts])
def test_stored_and_restored(form):
    X = form(120)
    model = fitted(X[:100], standardize=True)
    arrays = {name: np.asarray(value) for name, value in model.stored().items()}
    for copy in (KernelDecomposition.restored(model, Fields(arrays)), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.distances(as_block(X)), model.distances(as_block(X)), atol=1e-12)
    damages = {"kernel": "eval", "gamma": -1.0, "offsets": np.zeros(9)}
    if form is counts:
        damages |= {"columns": arrays["columns"] + 300, "starts": arrays["starts"][::-1]}
    for name, value in damages.items():
        with pytest.raises(Invalid):
            KernelDecomposition.restored(model, Fields(arrays | {name: np.asarray(value)}))


@pytest.mark.parametrize("width", [16, 32])
def test_the_compiled_product_at_other_register_widths(width):
    script = f"""
from eigenlens.matrix.native import loader
loader.vector_bytes = lambda: {width}
import numpy as np
from eigenlens import KernelPCA
X, V = np.split(np.random.default_rng(0).normal(size=(2100, 8)), [3], axis=1)
gram = KernelPCA(1, kernel="rbf", gamma=0.5).fit(X)._model.decomposition.gram
expected = V.T @ np.exp(X @ X.T - (X * X).sum(axis=1) / 2 - (X * X).sum(axis=1, keepdims=True) / 2)
assert loader.is_usable() and np.abs(gram.times(V.T)[0] - expected).max() < 1e-11
rough, errors = gram.times(V.T, may_be_rough=True)
assert np.all(np.linalg.norm(rough - expected, axis=1) < errors) and errors.max() < 1e-2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_numpy_takes_over_when_nothing_compiles(monkeypatch):
    X = clusters(2100)
    expected = KernelPCA(3, kernel="rbf").fit(X)
    monkeypatch.setattr(loader, "_failures", [])
    monkeypatch.setattr(loader, "_load", None)
    np.testing.assert_allclose(KernelPCA(3, kernel="rbf").fit(X).transform(-X), expected.transform(-X), atol=1e-6)
    assert not loader.is_usable()


def test_repeatable_and_safe_on_threads(any_route):
    X = clusters(300)
    model = KernelPCA(3, kernel="rbf").fit(X)
    np.testing.assert_array_equal(model.eigenvectors_, KernelPCA(3, kernel="rbf").fit(X).eigenvectors_)
    expected = model.transform(X + 1)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(pickle.loads(pickle.dumps(model)).transform, [X + 1] * 4):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gauss"}, "must be one of"),
        ({"gamma": -1}, "gamma=-1 must be"),
        ({"n_components": "kaiser"}, "features are not columns"),
        ({"n_components": 0}, "at least 1"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "poly", "degree": 1.5}, "fractional power"),
        ({"kernel": "poly", "gamma": 1e200}, "overflows"),
        ({"kernel": "sigmoid", "gamma": 2}, "negative eigenvalues"),
        ({"n_landmarks": 1.5}, "whole number"),
        ({"n_landmarks": 5, "n_components": 8}, "more than the 5 landmarks"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(EigenlensError, match=message):
        KernelPCA(**options).fit(clusters(50))


@pytest.mark.parametrize("flags", [[], ["--landmarks", 60]])
def test_the_command_from_a_file_to_alarms(cli, flags, any_length):
    rings(300).write_csv("rings.csv")
    outputs = ["--scores", "scores.csv", "--model", "model.npz"]
    status, said, _ = cli("fit", "rings.csv", "--method", "kernel", "--json", *flags, *outputs)
    assert status == 0 and json.loads(said)["kernel"] == "rbf" and ("landmark_error" in said) == bool(flags)
    scores, model = pl.read_csv("scores.csv"), load("model.npz")
    assert abs(np.corrcoef(scores["PC1"], scores["ring"] == "outer")[0, 1]) > 0.95
    np.testing.assert_allclose(model.transform("rings.csv")["PC1"], scores["PC1"], atol=1e-7)

    # Between the rings is the middle of the data, where no linear model sees anything wrong.
    found = model.contents.model.decomposition.leading(model.limits.components)
    usual, between = rings(2000, 1).select("x", "y").to_numpy(), np.array([[0.65, 0], [0, -0.65]])
    assert 0.015 < np.mean(statistics(found, usual)[1] > model.limits.q_new) < 0.1
    assert np.all(statistics(found, between)[1] > model.limits.q_new)


def test_analyze_with_weights_gaps_steps_and_rows_left_out():
    table = rings(200).with_columns(z=pl.col("x") * 2 + pl.col("y") ** 2, w=1 + np.arange(200) % 3)
    options = {"method": "kernel", "n_components": 3, "preprocess": ["pareto"], "gamma": 0.5}
    weighted = analyze(table, weights="w", exclude_rows=["s0"], **options)
    repeated = analyze(table[np.arange(1, 200).repeat(table["w"][1:])].drop("w"), **options)
    np.testing.assert_allclose(weighted.eigenvalues, repeated.eigenvalues)
    assert len(weighted.scores) == 200
    gappy = table.drop("w").with_columns(z=pl.when(pl.int_range(200) % 20 > 0).then("z"))
    whole = analyze(table.drop("w"), method="kernel", n_components=3)
    np.testing.assert_allclose(
        analyze(gappy, method="kernel", n_components=3).eigenvalues, whole.eigenvalues, rtol=0.05
    )
    np.testing.assert_allclose(whole.transform(gappy)["PC1"], whole.scores["PC1"], atol=0.3)


def test_the_default_count_is_bounded_by_the_landmarks():
    assert analyze(clusters(300), method="kernel", n_landmarks=10).n_components == 10


@pytest.mark.parametrize(
    ("scale", "gamma", "remedy"), [(1e160, None, "standardize"), (1e-160, None, "standardize"), (1, 0, "gamma")]
)
def test_a_kernel_that_sees_nothing_is_refused(scale, gamma, remedy):
    with pytest.raises(EigenlensError, match=f"Pass .*{remedy}="):
        analyze(clusters(50) * scale, method="kernel", gamma=gamma, standardize=False)


def test_the_estimator_saves(tmp_path):
    X = clusters(100, 2)
    model = KernelPCA(5, kernel="rbf").fit(X[:80])
    model.save(tmp_path / "model.npz")
    np.testing.assert_allclose(load(tmp_path / "model.npz").transform(X), model.transform(X), atol=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 2, "kernel": "rbf"}, {"n_components": 2, "kernel": "poly", "n_landmarks": 45}]
)
def test_scikit_learns_checks(options):
    results = check_estimator(KernelPCA(**options), on_fail=None)
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


def scikit_learns_cases():
    name = "sklearn.decomposition.tests.test_kernel_pca"
    try:
        module = importlib.import_module(name)
    except ImportError:
        return
    for title, test in vars(module).items():
        if not title.startswith("test_"):
            continue
        marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
        seed = {"global_random_seed": 0} if "global_random_seed" in inspect.signature(test).parameters else {}
        for values in itertools.product(*(values for _, values in marks)):
            arguments = dict(zip((name for name, _ in marks), values, strict=True))
            # That case demands the error that its randomised solver gives by picking the wrong eigenvalues.
            if not (title == "test_precomputed_kernel_not_psd" and arguments["solver"] == "randomized"):
                yield pytest.param(module, test, arguments | seed, id="-".join([title, *map(str, values)]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("module", "test", "arguments"), list(scikit_learns_cases()))
def test_scikit_learns_own_tests(module, test, arguments, monkeypatch):
    monkeypatch.setattr(module, "KernelPCA", KernelPCA)
    test(**arguments)
