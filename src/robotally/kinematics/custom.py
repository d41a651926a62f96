"""Custom metrics: a user's function of one trajectory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from robotally.core.errors import InputError
from robotally.core.progress import track_progress
from robotally.episodes.batch import SIGNALS, Floats
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FIELDS
from robotally.episodes.trajectories.iterator import EpisodeTrajectory, assemble_trajectories
from robotally.kinematics.spec import MetricSpec, TrajectoryFunction

type MetricFunction = Callable[[EpisodeTrajectory], float | None]


def build_custom_spec(name: str, function: MetricFunction) -> MetricSpec:
    """Declare `function` as the metric `name`. It returns a number, or None for no value."""
    if not isinstance(name, str) or not name or name.startswith("_") or name in FIELDS:
        raise InputError(
            f"{name!r} cannot be the name of a custom metric.",
            "Use a name that is not an episode field, and does not start with an underscore.",
            code="invalid_custom_metric",
        )
    if not callable(function):
        raise InputError(
            f"The custom metric {name!r} must be a function, got {function!r}.",
            "Give a function that takes one trajectory and returns a number.",
            code="invalid_custom_metric",
        )
    compute = TrajectoryFunction(function)
    return MetricSpec(
        name, name, "", (), compute, direction=None, bounds=(-inf, inf), needs_clock=False
    )


def compute_custom_metrics(episodes: Episodes, specs: Sequence[MetricSpec]) -> dict[str, Floats]:
    """Evaluate each `TrajectoryFunction` among `specs`, in one pass over the trajectories."""
    functions = {
        s.name: s.compute.function for s in specs if isinstance(s.compute, TrajectoryFunction)
    }
    columns = {name: np.full(len(episodes), np.nan) for name in functions}
    if functions:
        with track_progress("Computing custom metrics", len(episodes)) as advance:
            for trajectory in assemble_trajectories(episodes.table, episodes.iter_batches(SIGNALS)):
                for name, function in functions.items():
                    columns[name][trajectory.index] = _evaluate_metric(name, function, trajectory)
                advance(1)
    return columns


def infer_scale(spec: MetricSpec, values: Floats) -> MetricSpec:
    """Give a custom metric relative changes only if all of its `values` are positive."""
    return replace(spec, scale="absolute" if (values <= 0).any() else "ratio")


def _evaluate_metric(name: str, function: MetricFunction, trajectory: EpisodeTrajectory) -> float:
    try:
        value = function(trajectory)
    except Exception as error:
        error.add_note(f"In the custom metric {name!r}, on episode {trajectory.episode!r}.")
        raise
    array = np.asarray(np.nan if value is None else value)
    if array.shape or array.dtype.kind not in "biuf":
        raise InputError(
            f"The metric {name!r} returned {value!r:.60} for episode {trajectory.episode!r}.",
            "Return one number, or None.",
            code="invalid_custom_metric_value",
            values={"metric": name, "episode": trajectory.episode},
        )
    return float(array) if np.isfinite(array) else np.nan
