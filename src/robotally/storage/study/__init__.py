"""The study file and its run directory."""
