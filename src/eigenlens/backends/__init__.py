"""Sources whose blocks lie on a cluster or on a GPU."""
