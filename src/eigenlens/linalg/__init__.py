"""Eigensolvers and factorisations, on plain arrays and callables."""
