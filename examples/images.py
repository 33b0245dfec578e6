"""Compress and denoise handwritten digits, then swap the import in a tuned pipeline."""

import numpy as np
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from eigenlens import PCA

X, y = load_digits(return_X_y=True)
noisy = X + np.random.default_rng(0).normal(0, 4, X.shape)

pca = PCA("gavish-donoho").fit(noisy)
cleaned = pca.inverse_transform(pca.transform(noisy))
before, after = (np.sqrt(np.mean((images - X) ** 2)) for images in (noisy, cleaned))
print(f"{pca.n_components_} of 64 numbers kept; pixel error falls from {before:.2f} to {after:.2f}")

for name, kind in (("scikit-learn", decomposition.PCA), ("eigenlens", PCA)):
    grid = {"pca__n_components": [10, 20, 0.95], "pca__whiten": [False, True]}
    search = GridSearchCV(make_pipeline(kind(), KNeighborsClassifier()), grid, cv=3).fit(X, y)
    print(f"{name}: accuracy {search.best_score_:.4f} with {search.best_params_}")
