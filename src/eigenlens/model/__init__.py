"""A model is a schema, fitted steps and a decomposition. This is how one is fitted, and stored."""
