"""A matrix in blocks: what a block can do, where blocks come from, and their mergeable summary."""
