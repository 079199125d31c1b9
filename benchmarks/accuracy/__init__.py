"""Forecast accuracy benchmarks: `python -m benchmarks.accuracy --help`."""
