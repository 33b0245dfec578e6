"""Fitting rows with missing values (gaps).

`bayes` learns a model of the columns, `imputer` fills a row from it, and `fitting` finds the components of the
completed table. The model chooses its own rank, so the result does not depend on how many components are kept.
"""
