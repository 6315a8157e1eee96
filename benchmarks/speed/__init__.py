"""How fast pgmuda is, beside its peers: `python -m benchmarks.speed --help`."""
