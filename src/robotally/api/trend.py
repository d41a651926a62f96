"""`robotally.trend`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.trend import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def trend(
    *inputs: Episodes | Readable,
    over: str | None = None,
    metric: str | None = None,
    lower_is_better: bool = False,
    horizon: float | None = None,
    analysis_rate: float | None = None,
    by: str | Sequence[str] = (),
    **options: Unpack[ReadOptions],
) -> Result:
    """Follow a score along an axis, on a fixed set of tasks, and find where it changes.

    Args:
        over: A numeric field, a date, or a label that contains a number. By default the training
            step, the perturbation strength, the date or the run order.
        metric: Any metric of `compare`, or a numeric column. By default units per hour for runs of
            several items, else success.
        lower_is_better: The direction of a column of your own.
        horizon: The time in seconds at which time to success stops counting.
        analysis_rate: The rate in Hz at which to measure motion, if lower than the recorded one.
        by: Fields that split the result; commas may separate them.

    Returns:
        The tables `points`, `slopes` (per unit of the axis; per day for dates) and `change_points`.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        over=over,
        metric=metric,
        lower_is_better=lower_is_better,
        horizon=horizon,
        analysis_rate=analysis_rate,
        by=by,
    )
