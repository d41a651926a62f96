"""RoboTwin's conventions."""

SUITE = "robotwin"
BASELINE_CONFIG = "demo_clean"  # the task configuration without domain randomization
