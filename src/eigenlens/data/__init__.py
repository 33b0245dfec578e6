"""Data in memory: arrays, sparse matrices and frames become sources, and results go back in the caller's kind."""
