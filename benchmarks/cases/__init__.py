"""One module per area, each with `iter_cases(directory, large)`; see `benchmarks.harness`."""
