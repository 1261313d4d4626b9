"""Benchmarks; docs/performance.md has their results. Run them as `python -m benchmarks.NAME`."""

from sprint_bridge.util.extras import opt_out_of_telemetry

opt_out_of_telemetry()  # The peers are loaded directly.
