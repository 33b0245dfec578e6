"""Arrays that name their columns are matched to a model by those names, as frames are."""

import gzip

import numpy as np
import pytest
from reference import cloud

from eigenlens import PCA, EigenlensError, analyze, load

X, GENES = cloud(60, [5, 4, 3, 2, 1]), list("abcde")


def labelled(kind, rows, names):
    if kind == "xarray":
        return pytest.importorskip("xarray").DataArray(rows, {"gene": names}, ["cell", "gene"])
    cells = pytest.importorskip("anndata").AnnData(rows)
    cells.var_names = names
    return cells


@pytest.mark.parametrize("kind", ["xarray", "anndata"])
def test_columns_in_another_order(kind):
    data, backwards = labelled(kind, X, GENES), labelled(kind, X[:, ::-1], GENES[::-1])
    scores = PCA(3).fit_transform(X)
    np.testing.assert_allclose(PCA(3).fit(data).transform(backwards), scores)
    np.testing.assert_allclose(analyze(data, 3, standardize=False).transform(backwards), scores)
    for fitted in (
        PCA(3).partial_fit(data[:30]).partial_fit(backwards[30:]),
        PCA(3).fit(iter([data[:30], backwards[30:]])),
    ):
        np.testing.assert_allclose(fitted.transform(X), scores)
    with pytest.raises(EigenlensError, match="feature names"):
        PCA(3).fit(data).transform(labelled(kind, X, list("vwxyz")))


def test_an_hdf5_matrix_named_among_others_keeps_its_ids_and_names(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "runs.h5", "w") as file:
        for group, step in (("train", 1), ("test", -1)):
            file.update(
                {f"{group}/X": X[:, ::step], f"{group}/genes": GENES[::step], f"{group}/ids": np.arange(60) + 7}
            )
    result = analyze(tmp_path / "runs.h5/train/X", 3)
    scores = result.transform(tmp_path / "runs.h5/test/X")
    assert result.columns == GENES and result.scores["ids"][0] == 7
    np.testing.assert_allclose(scores["PC1"], result.scores["PC1"])


def test_a_model_is_saved_to_a_stream_that_cannot_go_back(tmp_path):
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        (fitted := PCA(2).fit(X)).save(file)
    with gzip.open(tmp_path / "model.gz") as file:
        np.testing.assert_allclose(load(file).transform(X), fitted.transform(X))
