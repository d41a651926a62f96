"""Rejection sampling of physical perturbations: the collision test, and the limit on attempts."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from robotally_client.errors import InputError

MAX_ATTEMPT_COUNT = 200
POSITION_TOLERANCE_M = 0.002

Penetrations: TypeAlias = Mapping[tuple[int, ...], float]


def measure_penetrations(model: Any, data: Any) -> Penetrations:
    """Return the maximum penetration depth (m) of each pair of root bodies in contact."""
    geoms = np.stack([data.contact.geom1, data.contact.geom2], axis=1)
    pairs = np.sort(model.body_rootid[model.geom_bodyid[geoms]]).tolist()
    by_depth = sorted(zip(-data.contact.dist, map(tuple, pairs), strict=True))
    return {pair: depth for depth, pair in by_depth}


def has_deeper_penetration(current: Penetrations, reference: Penetrations) -> bool:
    """Return whether a pair of bodies penetrates further in `current` than in `reference`."""
    return any(
        depth >= reference.get(pair, 0.0) + POSITION_TOLERANCE_M for pair, depth in current.items()
    )


def create_infeasibility_error(task: str, perturbation: str, distance_m: float) -> InputError:
    """Create the error of a perturbation that was rejected `MAX_ATTEMPT_COUNT` times."""
    return InputError(
        f"In the task {task!r}, {perturbation} = {distance_m:g} causes a collision, an unreachable "
        f"target or a solved task in all {MAX_ATTEMPT_COUNT} sampled directions.",
        "Use a lower strength under a new condition name, or remove the task.",
        code="infeasible_perturbation",
        values={"task": task, "perturbation": perturbation, "strength": distance_m},
    )
