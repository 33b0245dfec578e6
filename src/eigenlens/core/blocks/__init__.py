"""A block is consecutive rows in memory. Its few operations are all that solvers ask of the data."""
