"""`robotally.motion`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.kinematics.metrics import MetricSelection
from robotally.presenters.motion import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def motion(
    *inputs: Episodes | Readable,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    reference: str | None = None,
    align_ends: bool | None = None,
    **options: Unpack[ReadOptions],
) -> Result:
    """Measure duration, jerk, path length and more for every episode.

    Args:
        by: Fields that split the result; commas may separate them.
        metrics: Motion metrics by name, or "published" or "all" (the default). An item
            `{"name": function}` adds a custom metric: a function from one trajectory, as
            `Episodes.iter_trajectories` yields it, to a number or None.
        analysis_rate: The rate in Hz at which to measure motion, if lower than the recorded one.
        reference: A policy, such as demonstrations, to which the others are related task by task.
        align_ends: Whether each success ends at the gripper's final release. By default it does if
            policies from different files differ in whether they continue after the release.

    Returns:
        The tables `episodes` and `summary` (means over successes), in SI units where the units of
        the signals are known. With `reference`, also `reference`, `reference_tasks` and
        `reference_distances`.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        by=by,
        metrics=metrics,
        analysis_rate=analysis_rate,
        reference=reference,
        align_ends=align_ends,
    )
