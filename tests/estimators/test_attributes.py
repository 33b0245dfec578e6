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


def test_a_pickle_has_a_summary_only_if_it_is_to_be_added_to():
    data = cloud(1000, np.linspace(3, 1, 200))
    assert len(pickle.dumps(PCA(2).fit(data))) < 30_000
    for begun in (IncrementalPCA(2).fit(data[:600]), PCA(2).partial_fit(data[:600])):
        assert_fits(pickle.loads(pickle.dumps(begun)).partial_fit(data[600:]), data)
