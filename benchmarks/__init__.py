"""Benchmarks, and the utilities that `scripts` also uses. Run from the repository root: `python -m benchmarks.NAME`."""
