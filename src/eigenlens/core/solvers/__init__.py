"""Solvers are plain functions from a `Problem` to its leading `Eigenpairs`. `plan` picks one by cost."""
