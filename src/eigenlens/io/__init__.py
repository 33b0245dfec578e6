"""Files and frames as tables of named row batches, and outputs written whole or not at all."""
