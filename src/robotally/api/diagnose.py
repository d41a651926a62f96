"""`robotally.diagnose`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE
from robotally.kinematics.metrics import MetricSelection
from robotally.presenters.diagnose import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def diagnose(
    *inputs: Episodes | Readable,
    baseline: str = BASELINE,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    target: str | Sequence[float] | None = None,
    **options: Unpack[ReadOptions],
) -> Result:
    """Detect grasp events and stalls, classify failures, and attribute changes to their causes.

    Args:
        baseline: The unperturbed condition, with which the others are compared.
        by: Fields that split the result; commas may separate them.
        metrics: The motion metrics by which failures are shown beside successes.
        analysis_rate: The rate in Hz at which to measure them.
        target: The sphere in which a release is a placement: x, y, z and radius in m. By default
            it is estimated for each task.

    Returns:
        The tables `events`, `episodes`, `phases`, `failure_modes`, `summary` and `outcomes`; with
        perturbed conditions also `changes` and `attribution`.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        baseline=baseline,
        by=by,
        metrics=metrics,
        analysis_rate=analysis_rate,
        target=target,
    )
