"""The statistical methods. Start with `pca`."""
