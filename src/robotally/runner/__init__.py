"""Run studies: roll out policies under perturbations, locally or on a Ray cluster."""
