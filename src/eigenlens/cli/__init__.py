"""The `eigenlens` command."""
