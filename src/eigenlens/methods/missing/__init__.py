"""Fitting rows with missing values (gaps), by expectation-maximisation under probabilistic PCA.

Each round fills the gaps with their conditional means, and adds their conditional covariance to the cross products.
That addition keeps filled cells from looking more regular than real ones, which would inflate the leading eigenvalues.
The model that fills chooses its own rank, so the result does not depend on how many components are kept.
"""
