"""How many runs and robot-hours a comparison needs."""
