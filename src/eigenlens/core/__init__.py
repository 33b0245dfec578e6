"""Numbers only: no files, no printing. `fit.fit` takes a source of row blocks to a `model.Model`."""
