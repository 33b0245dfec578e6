"""A source is rows in blocks. It can map a function over its blocks and merge the results in a fixed order."""
