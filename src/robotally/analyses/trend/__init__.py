"""A score along an axis: training step, perturbation strength, date or run order."""
