"""Sparse PCA in a scanpy workflow, on the 700 blood cells (10x Genomics) that scanpy ships."""

import time

import numpy as np
import scanpy as sc

from eigenlens import PCA, analyze

cells = sc.datasets.pbmc68k_reduced().raw.to_adata()  # log counts, in CSR

start = time.perf_counter()
sc.pp.pca(cells, n_comps=30, mask_var=None)
theirs, middle = cells.obsm["X_pca"], time.perf_counter()
pca = PCA(30)
cells.obsm["X_pca"] = pca.fit_transform(cells.X)  # later steps, such as sc.pp.neighbors, read this
print(f"scanpy {middle - start:.2f} s, eigenlens {time.perf_counter() - middle:.2f} s ({pca.solver_})")

agreement = np.abs(np.diag(np.corrcoef(theirs.T, cells.obsm["X_pca"].T), 30))
print(f"Lowest correlation between matching components: {agreement.min():.4f}")

cells.write_h5ad("cells.h5ad")
result = analyze("cells.h5ad", 10, standardize=False)
print(result.formulas[0])
print(result.eta_squared.select("label", "PC1", "PC2"))
