"""Side-by-side timings. Run `python -m benchmarks --help` from the repository's root, on an idle machine."""
