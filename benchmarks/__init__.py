"""Benchmarks; docs/performance.md has their results. Run them as `python -m benchmarks.NAME`."""
