"""Simulated example data, written by `scripts/make_examples.py`."""
