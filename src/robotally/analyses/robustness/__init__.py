"""How successes change under perturbation: the method of "Is Success All You Need?"."""
