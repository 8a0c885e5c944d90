"""Time logitkit against its peers: `python -m benchmarks --help`."""
