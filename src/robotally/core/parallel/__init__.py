"""Parallel execution whose results are ordered and independent of the number of cores."""
