"""Fitting rows with missing values (gaps).

`learning` fits the model of `bayes` to the columns, `imputer` fills a row from it, and `fitting` finds the components.
The model chooses its own rank, so the result does not depend on how many components are kept.
"""
