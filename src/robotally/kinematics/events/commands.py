"""Recognize an open-or-close command in the last coordinate of the action."""

from typing import NamedTuple

import numpy as np

from robotally.episodes.batch import Bools, Floats
from robotally.kinematics.events.closings import Closings
from robotally.kinematics.events.tracks import count_rows

_MIN_AGREEMENT = 0.8  # the share of rows in which a command agrees with the measured state


class CommandRule(NamedTuple):
    """The gripper is told to close where `sign` times the command exceeds `threshold`."""

    sign: int
    threshold: float

    def find_closed_rows(self, command: Floats) -> Bools:
        """Return where the gripper may have been told to close, which includes NaN."""
        return ~(self.sign * command <= self.threshold)


def find_command_rule(command: Floats, opening: Floats, closings: Closings) -> CommandRule | None:
    """Return how to read `command`, or None unless it has two values that the fingers follow.

    `command` and the normalized `opening` have shape (rows,).
    """
    is_long = closings.stop - closings.start >= count_rows(1.0)
    during = command[(closings.start + closings.stop)[is_long] // 2]
    during, outside = during[np.isfinite(during)], command[(opening > 0.9) & np.isfinite(command)]
    if not len(during) or not len(outside):
        return None
    closed_value, open_value = float(np.median(during)), float(np.median(outside))
    tolerance = abs(closed_value - open_value) / 4
    for values, expected in [(during, closed_value), (outside, open_value)]:
        if np.mean(np.abs(values - expected) < tolerance) < _MIN_AGREEMENT:
            return None
    # A continuous command that closes only partly on some objects would be misread as open.
    distances = np.minimum(np.abs(during - closed_value), np.abs(during - open_value))
    if np.mean(distances > tolerance) > 0.05:
        return None
    sign = 1 if closed_value > open_value else -1
    return CommandRule(sign, sign * (closed_value + open_value) / 2)
