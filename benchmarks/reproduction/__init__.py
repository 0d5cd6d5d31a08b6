"""The five papers' figures beside ours. `python -m benchmarks.reproduction --help`."""
