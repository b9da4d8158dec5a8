"""Measurements behind the docs. Run one as `python -m benchmarks.NAME` from the repository."""
