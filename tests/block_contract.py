"""What every block and every source must do, against plain NumPy."""

import numpy as np
import pytest

from eigenlens.contract import Precision
from eigenlens.errors import NotFiniteError
from eigenlens.matrix.block import Affine, column_span, has_missing, to_numpy
from eigenlens.matrix.moments import Centre


def assert_close(found, expected, dtype):
    error = 2e-5 if dtype == np.float32 else 1e-12
    np.testing.assert_allclose(found, expected, rtol=0, atol=error * np.abs(expected).max(initial=1))


def check_block(block, values):
    X, (n, d), rng = np.asarray(values, float), values.shape, np.random.default_rng(0)
    w, dtype = np.ones(n) if block.weights is None else block.weights, block.contract.dtype
    precision = Precision.FLOAT32 if dtype == np.float32 else Precision.FLOAT64
    with block.device.working():
        for key in (np.s_[3:-2], np.s_[:, 2:5], np.array([5, 0, 7]), np.s_[:, np.array([4, 1])]):
            assert_close(to_numpy(block[key]), X[key], float)
        assert (block[3:][2:].first_row, column_span(block[:, 2:][:, 1:4])) == (5, slice(3, 6))
        assert_close(block.extremes(), [X.min(axis=0), X.max(axis=0)], float)
        assert not has_missing(block)

        for shift in (np.zeros(d), np.where(np.arange(d) % 20 == 1, 3.0, 0)):
            B, centre = X - shift, Centre(shift, rng.normal(size=d))
            assert_close(block.device.get(block.shifted(shift, dtype)), B, dtype)
            linear, quadratic, _ = block.sums(shift, None, precision, True)
            assert_close(linear, w @ B, dtype)
            assert_close(quadratic, B.T * w @ B, dtype)
            assert_close(block.sums(shift, None, precision, False).quadratic, w @ B**2, dtype)

            C, factors = X - centre.mean, rng.random(d)
            Z = C * factors * np.sqrt(w)[:, None]
            assert_close(block.row_products(centre, factors, dtype).matrix, Z @ Z.T, dtype)
            for k in (1, 4, 70):
                V, U, addend = rng.normal(size=(d, k)), rng.normal(size=(n, k)), rng.normal(size=k)
                assert_close(block.device.get(block.product(Affine(shift, V, addend, dtype))), B @ V + addend, dtype)
                assert_close(block.transposed_product(centre, U, dtype), C.T @ U, dtype)
                assert_close(block.normal_product(centre, V, dtype), C.T * w @ (C @ V), dtype)
    assert min(block.cost()[:4]) > 0


def check_bad_cell(block, row, column):
    d = block.shape[1]
    with block.device.working():
        assert has_missing(block) == block.is_dense
        with pytest.raises(NotFiniteError, match=f"Column {column}, row {row} "):
            block[2:].product(Affine(np.zeros(d), np.ones((d, 3)), np.zeros(3), block.contract.dtype))


def check_source(source, X):
    n, d = X.shape
    for cross_products in (False, True):
        moments = source.moments(cross_products)
        assert (moments.count, source.n_columns, source.n_rows or n) == (n, d, n)
        assert_close(moments.centre.mean, X.mean(axis=0), float)
        assert_close(moments.squares, n * X.var(axis=0), float)
    assert_close(moments.products(), n * np.cov(X.T, ddof=0), float)

    assert_close(np.concatenate(source.reduce(lambda block: [to_numpy(block)])), X, float)
    assert_close(np.concatenate([to_numpy(block) for block in source.cached().blocks()]), X, float)
    if source.has_column_blocks:
        parts = source.reduce_columns(lambda block: [(column_span(block), to_numpy(block))])
        assert_close(np.hstack([part for _, part in parts]), X, float)
        assert_close(np.hstack([X[:, span] for span, _ in parts]), X, float)

    odd = source.reweighted(lambda first, rows: np.arange(first, first + rows) % 2)
    assert_close(odd.moments(False).centre.mean, X[1::2].mean(axis=0), float)
    sums = Affine(np.zeros(d), np.ones((d, 2)), np.zeros(2), np.dtype(float))
    scores = source.apply(lambda block, out: block.product(sums, out), 2, sums.dtype)
    assert_close(scores.compute() if hasattr(scores, "compute") else np.from_dlpack(scores), X @ sums.matrix, float)
