"""Fitted attributes are ordinary arrays."""

import pickle

import numpy as np
import pytest
from reference import assert_fits, cloud, prepared
from sklearn import decomposition
from small_table import X

from eigenlens import PCA, EigenlensError, IncrementalPCA, load


def drop_first(pca):
    pca.components_, pca.explained_variance_ = pca.components_[1:], pca.explained_variance_[1:]


def in_place(pca):
    pca.components_[0] *= -1
    pca.explained_variance_ += 0.01
    pca.mean_[:2] = 0


def keep_two(pca):
    pca.components_, pca.explained_variance_, pca.n_components_ = pca.components_[:2], pca.explained_variance_[:2], 2
    pca.noise_variance_ = 0.3


@pytest.mark.parametrize("edit", [drop_first, in_place, keep_two])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_edited_attributes_have_the_effect_that_they_have_in_scikit_learn(edit, method):
    ours, theirs = getattr(PCA(3, whiten=True), method)(X), decomposition.PCA(3, whiten=True).fit(X)
    edit(ours), edit(theirs)
    for each in (ours, pickle.loads(pickle.dumps(ours))):
        np.testing.assert_allclose(each.transform(X), scores := theirs.transform(X), atol=1e-9)
        np.testing.assert_allclose(each.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)
    if edit is keep_two:
        np.testing.assert_allclose(ours.score_samples(X), theirs.set_params(whiten=False).score_samples(X))


def test_attributes_alone_make_a_model(tmp_path):
    fitted, blank = PCA(3, standardize=True).fit(X), PCA(3)
    blank.components_, blank.mean_, blank.scale_ = fitted.components_, fitted.mean_, fitted.scale_
    np.testing.assert_allclose(blank.transform(X), fitted.transform(X), atol=1e-9)
    blank.mean_ = blank.mean_[:3]
    with pytest.raises(EigenlensError, match="mean_ must have one entry for each of the 5"):
        blank.transform(X)


def test_edited_attributes_leave_the_others_their_hidden_digits(tmp_path):
    pca = PCA(3).fit(data := (X + 1e5).astype("f4"))
    drop_first(pca)
    pca.save(tmp_path / "m.npz")
    for model in (pca, load(tmp_path / "m.npz")):
        np.testing.assert_allclose(model.transform(data), prepared(data) @ pca.components_.T, atol=1e-5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("without", [None, "explained_variance_ratio_"])
def test_a_model_rebuilt_from_attributes_knows_the_total_variance(standardize, without, tmp_path):
    fitted, rebuilt = PCA(3, standardize=standardize).fit(X), PCA(3)
    vars(rebuilt).update({name: value for name, value in vars(fitted).items() if name[-1] == "_" and name != without})
    assert rebuilt.score(X) == pytest.approx(fitted.score(X))
    rebuilt.save(tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    np.testing.assert_allclose(loaded.explained_variance_ratio, fitted.explained_variance_ratio_)
    np.testing.assert_allclose(loaded.transform(X), fitted.transform(X), atol=1e-9)


@pytest.mark.parametrize("name", ["components_", "explained_variance_"])
def test_variances_must_match_the_components_only_where_they_are_needed(name):
    pca = PCA(3).fit(X)
    setattr(pca, name, getattr(pca, name)[1:])
    np.testing.assert_allclose(pca.transform(X), (X - pca.mean_) @ pca.components_.T, atol=1e-9)
    for use in (pca.get_covariance, lambda: pca.score(X), lambda: pca.set_params(whiten=True).transform(X)):
        with pytest.raises(EigenlensError, match="explained_variance_ must have one entry"):
            use()


def test_a_likelihood_needs_the_noise_variance():
    fitted, blank = PCA(3).fit(X), PCA(3)
    blank.components_, blank.explained_variance_ = fitted.components_, fitted.explained_variance_
    with pytest.raises(EigenlensError, match="needs noise_variance_"):
        blank.score(X)


@pytest.mark.parametrize("name", ["components_", "explained_variance_", "scale_"])
def test_save_refuses_what_load_would(name, tmp_path):
    pca = PCA(3).fit(X)
    getattr(pca, name)[:] *= 2
    with pytest.raises(EigenlensError, match="edited attributes cannot be saved"):
        pca.save(tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-200), ("f8", 1e200)])
def test_sliced_variances_keep_their_hidden_range(dtype, unit):
    pca = PCA(3, whiten=True).fit(data := (X * unit).astype(dtype))
    scores = pca.transform(data)
    drop_first(pca)
    np.testing.assert_allclose(pca.transform(data), scores[:, 1:], atol=1e-5)


@pytest.mark.parametrize("mean", [None, np.ones((1, 5))])
def test_the_mean_may_be_none_or_a_row(mean):
    pca = PCA(3).fit(X)
    pca.mean_ = mean
    np.testing.assert_allclose(pca.transform(X), (X if mean is None else X - mean) @ pca.components_.T, atol=1e-9)


def test_columns_can_be_dropped():
    pca = PCA(3).fit(X)
    pca.components_, pca.mean_ = pca.components_[:, :4], pca.mean_[:4]
    np.testing.assert_allclose(pca.transform(X[:, :4]), (X[:, :4] - pca.mean_) @ pca.components_.T, atol=1e-9)


def test_a_pickle_has_a_summary_only_if_it_is_to_be_added_to():
    data = cloud(1000, np.linspace(3, 1, 200))
    assert len(pickle.dumps(PCA(2).fit(data))) < 30_000
    for begun in (IncrementalPCA(2).fit(data[:600]), PCA(2).partial_fit(data[:600])):
        assert_fits(pickle.loads(pickle.dumps(begun)).partial_fit(data[600:]), data)
