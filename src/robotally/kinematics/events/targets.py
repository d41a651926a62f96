"""Decide which releases deliver the object to the target."""

from typing import NamedTuple

import numpy as np

from robotally.episodes.batch import Bools, Floats

_MIN_RADIUS_M = 0.08
_MIN_REFERENCE_COUNT = 5
_MIN_DISPLACEMENT_SHARE = 0.5  # of the typical displacement from pick to release
_MIN_REGION_DISTANCE_M = 0.2  # between the centers of the picks and of the releases


class TargetRegion(NamedTuple):
    """A sphere, in the frame of the end effector's position and in m."""

    x: float
    y: float
    z: float
    radius: float

    def contains(self, positions: Floats) -> Bools:
        """Return which of `positions`, of shape (points, 3), are inside."""
        return np.asarray(np.linalg.norm(positions - self[:3], axis=1) <= self.radius)


def find_deliveries(picks: Floats, stops: Floats, is_known: Bools) -> Bools:
    """Estimate one task's target from its carries, and return which carries end inside it.

    Args:
        picks: The hand's position at the start of each carry, of shape (carries, 3), in m.
        stops: Its position at the end of each carry.
        is_known: Whether the episode's outcome shows that the carry was a delivery.
    """
    # A lift that returns the object to its origin is no delivery, so the height is ignored.
    displacements = np.linalg.norm((stops - picks)[:, :2], axis=1)
    has_references = is_known.sum() >= _MIN_REFERENCE_COUNT
    is_reference = is_known
    if not has_references:
        is_reference = displacements >= _MIN_DISPLACEMENT_SHARE * np.quantile(displacements, 0.75)
    center = np.median(stops[is_reference], axis=0)
    distances = np.linalg.norm(stops - center, axis=1)
    radius = 3 * np.median(distances[is_reference])
    if has_references:
        radius = max(radius, 1.25 * np.quantile(distances[is_reference], 0.95))
    is_inside = distances <= max(radius, _MIN_RADIUS_M)

    min_displacement = _MIN_DISPLACEMENT_SHARE * np.quantile(displacements[is_reference], 0.1)
    is_inside &= displacements >= (
        min_displacement if has_references else max(min_displacement, 0.05)
    )
    origin = np.median(picks, axis=0)
    if np.linalg.norm((center - origin)[:2]) >= _MIN_REGION_DISTANCE_M:
        # A large target must not extend into the region of the picks.
        progress = (
            (stops - origin)[:, :2] @ (center - origin)[:2] / np.sum((center - origin)[:2] ** 2)
        )
        is_inside &= progress >= min(
            0.5, np.quantile(progress[is_reference], 0.05) if has_references else 0.5
        )
    return np.asarray(is_inside)
