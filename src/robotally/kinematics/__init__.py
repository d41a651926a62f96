"""Clocks and motion metrics: reduce each trajectory to one value for each metric."""
