"""The contract on arrays of other libraries: array-api-strict, PyTorch and JAX, and CUDA where there is one."""

import pickle
import sys
import warnings

import array_api_strict as strict
import numpy as np
import pytest
import scipy.sparse as sp
from hard_data import fit_by
from reference import assert_contract, cloud

from eigenlens import PCA, EigenlensError, TooLargeError, analyze, load
from eigenlens.backends.device import ArrayDevice, DeviceBlock
from eigenlens.data import inputs

X = cloud(300, [3, 2, 1, 0.5]) + 1e3


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["strict", "torch", "cuda", "cupy", "jax"])
def put(request, monkeypatch):
    """Moves a NumPy array to the library and device under test."""
    monkeypatch.setattr(inputs, "CPU_TENSORS_AS_NUMPY", False)
    monkeypatch.setattr(DeviceBlock, "tile_cells", 2**17 if "route" in request.fixturenames else 2**9)
    if request.param == "strict":
        return lambda array: strict.asarray(array, device=strict.Device("device1"))
    library = pytest.importorskip({"cuda": "torch"}.get(request.param, request.param))
    if request.param == "cuda" and not library.cuda.is_available():
        pytest.skip("no CUDA device")
    if request.param == "jax":
        return ArrayDevice.of(library.numpy.zeros(1)).put
    return lambda array: library.asarray(array, **({"device": "cuda"} if request.param == "cuda" else {}))


def get(array):
    return ArrayDevice.of(array).get(array)


HARD = {
    "offset": lambda: cloud(700, np.arange(1, 551) ** -0.5) + 1e4,
    "steep": lambda: cloud(700, np.logspace(0, -12, 10), d=550),
    "constant": lambda: np.c_[cloud(700, np.arange(1, 550) ** -0.5), np.full(700, 0.1)],
}


@pytest.mark.parametrize("route", ["covariance", "gram", "krylov"])
@pytest.mark.parametrize(("kind", "dtype"), [("offset", "f4"), ("steep", "f8"), ("constant", "f8")])
def test_every_route(put, route, kind, dtype):
    data, weights = HARD[kind]().astype(dtype), np.arange(700) % 3
    model = fit_by(route, put(data), 8, put(weights), standardize=kind == "constant")
    assert_contract(model.components, model.eigenvalues, np.repeat(data, weights, axis=0), kind == "constant")


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "i8"])
def test_results_stay_on_the_device(put, dtype):
    data = {"u1": X % 200, "i8": (X * 9).astype("i8") + 17 * 10**17}.get(dtype, X).astype(dtype)
    there, here, rows = PCA(2, whiten=True), PCA(2, whiten=True).fit(data), put(data)
    scores = there.fit_transform(rows)
    for found, expected in [
        (scores, here.transform(data)), (there.components_, here.components_),
        (there.inverse_transform(scores), here.inverse_transform(here.transform(data))),
        (there.score_samples(rows), here.score_samples(data)),
        (PCA(2).partial_fit(rows[:3, :]).partial_fit(rows[3:, :]).explained_variance_, here.explained_variance_),
    ]:  # fmt: skip
        assert (type(found), ArrayDevice.of(found).handle, get(found).dtype) == (
            type(rows),
            ArrayDevice.of(rows).handle,
            expected.dtype,
        )
        np.testing.assert_allclose(get(found), expected, rtol=1e-4, atol=1e-4)
    assert there.score(rows) == pytest.approx(here.score(data), rel=1e-5)


def test_a_model_fitted_there_runs_on_the_host(put, tmp_path):
    pca = PCA(2).fit(put(X))
    pca.save(tmp_path / "m.npz")
    copy = pickle.loads(pickle.dumps(pca))
    assert type(copy.components_) is np.ndarray
    for model in (pca, copy, load(tmp_path / "m.npz")):
        np.testing.assert_allclose(model.transform(X), PCA(2).fit_transform(X), atol=1e-9)


def test_attributes_edited_there_take_effect(put):
    pca = PCA(2).fit(put(X))
    pca.components_ = -pca.components_
    np.testing.assert_allclose(get(pca.transform(put(X))), -PCA(2).fit_transform(X), atol=1e-9)


def test_gaps(put):
    gappy = X.copy()
    gappy[217, 2] = np.nan
    with pytest.raises(EigenlensError, match="Column 2, row 217"):
        PCA().fit(put(gappy))
    found = PCA(2, missing="impute").fit_transform(put(gappy))
    np.testing.assert_allclose(get(found), PCA(2, missing="impute").fit_transform(gappy), atol=1e-8)


def test_only_small_summaries_reach_the_host(put, monkeypatch):
    sizes, bring = [], ArrayDevice.get
    monkeypatch.setattr(
        ArrayDevice, "get", lambda home, array: sizes.append(np.prod(array.shape)) or bring(home, array)
    )
    PCA(2).fit_transform(put(X))
    assert 0 < max(sizes) <= 50 * 4


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("as_numpy", [False, True])
def test_half_precision_gradients_and_reduced_precision_settings(torch, dtype, as_numpy, monkeypatch):
    monkeypatch.setattr(inputs, "CPU_TENSORS_AS_NUMPY", as_numpy)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensor = torch.asarray(X - 990, device=device).to(getattr(torch, dtype)).requires_grad_()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            pca = PCA()
            scores = pca.fit_transform(tensor)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (scores.dtype, scores.requires_grad, tensor.grad, tensor.requires_grad) == (torch.float32, False, None, True)
    attributes = [pca.components_, pca.explained_variance_]
    assert isinstance(pca.components_, np.ndarray) == (as_numpy and device == "cpu")
    assert_contract(*(a if isinstance(a, np.ndarray) else get(a) for a in attributes), get(tensor.detach().float()))


def test_host_rows_stream_through_a_device(torch, monkeypatch, streamed):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    monkeypatch.setattr(DeviceBlock, "tile_cells", 256)
    data = X.astype(">f4")
    np.testing.assert_allclose(PCA(2, device=device).fit_transform(data), PCA(2).fit_transform(data), atol=1e-4)
    for name in ("example:iris", "example:airquality"):
        np.testing.assert_allclose(analyze(name, device=device).eigenvalues, analyze(name).eigenvalues)
    with pytest.raises(EigenlensError, match="Sparse data"):
        PCA(2, device=device).fit(sp.csr_array(X))


def test_clear_errors(torch, monkeypatch):
    with pytest.raises(EigenlensError, match="cannot use the device 'cuda:99'"):
        PCA(device="cuda:99").fit(X)
    with pytest.raises(EigenlensError, match="two devices"):
        PCA().fit(strict.asarray(X), sample_weight=strict.ones(300, device=strict.Device("device1")))

    with pytest.raises(EigenlensError, match="Sparse tensors"), warnings.catch_warnings(action="ignore"):
        PCA().fit(torch.asarray(X).to_sparse_csc())

    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(ArrayDevice, "add_cross_products", exhausted)
    with pytest.raises(TooLargeError, match="ran out of memory"):
        PCA(device="cpu").fit(X)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(EigenlensError, match="needs PyTorch"):
        PCA(device="cuda").fit(X)
