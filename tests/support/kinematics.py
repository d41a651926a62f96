"""Measure trajectories in tests."""

import numpy as np

import robotally
from robotally.kinematics.measure import measure_episodes
from robotally.kinematics.metrics import METRICS

T = np.arange(41) / 20  # two seconds at 20 Hz
LIBERO_OPTIONS = {
    "rate": 20,
    "map": {"policy": "policy_type", "ee": "state[0:3]", "fingers": "state[6:8]"},
}


def measure(*sources, metrics=tuple(METRICS), analysis_rate=None, align_ends=False, **read_options):
    """Read `sources`, and return their `Measurement`."""
    episodes = robotally.read(*sources, **read_options)
    return measure_episodes(episodes, metrics, analysis_rate=analysis_rate, align_ends=align_ends)


def measure_rows(*sources, **options):
    """Return the metrics of each episode, as a dict."""
    measurement = measure(*sources, **options)
    return measurement.table.select(list(measurement.specs)).to_dicts()
