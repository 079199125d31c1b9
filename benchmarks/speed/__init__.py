"""Speed comparisons with River and with other checkouts: `python -m benchmarks.speed --help`."""
