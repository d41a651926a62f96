"""Trajectories after reading: clocks, units, integrity checks and per-episode access."""
