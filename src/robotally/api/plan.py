"""`robotally.plan`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.plan import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def plan(
    *inputs: Episodes | Readable,
    rates: str | Sequence[float | str] = (),
    policies: str | Sequence[str] = (),
    metric: str | None = None,
    lower_is_better: bool = False,
    not_worse_by: float | str | None = None,
    hours: float | None = None,
    power: float = 0.8,
    alpha: float | None = None,
    run_seconds: float | None = None,
    reset_seconds: float = 0.0,
    sizes: str | Sequence[int] = (),
    trials: int | None = None,
    draws: int | None = None,
    horizon: float | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
    **options: Unpack[ReadOptions],
) -> Result:
    """Compute the runs and robot-hours that a comparison needs.

    Args:
        rates: Two or more success rates, in place of pilot episodes.
        policies: The policies to compare; by default all.
        metric: As for `compare`, except motion; by default each that the pilot supports.
        lower_is_better: The direction of a `metric` that is a column.
        not_worse_by: Plan for a gate with this margin to pass. One rate stands for equal policies.
        hours: Find the difference that this many robot-hours detect, for all policies together.
        power: The probability of the right verdict.
        alpha: The two-sided significance level; by default 0.05.
        run_seconds: The duration of a run, if no pilot gives it.
        reset_seconds: The time between runs.
        sizes: For the power study, the numbers of runs in each class.
        trials: For the power study, the number of simulated studies.
        draws: For the power study, the number of resamples in each study.
        horizon: The time in seconds at which time to success stops counting.
        as_published: Whether to use the paper's statistics where robotally's differ.
        by: Fields that split the result; commas may separate them.

    Returns:
        The table `plan`, with `elimination` for three or more rates; `budget`
        with `hours`; or `power` for the power study.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options) if any(item is not None for item in inputs) else None,
        rates=rates,
        policies=policies,
        metric=metric,
        lower_is_better=lower_is_better,
        not_worse_by=not_worse_by,
        hours=hours,
        power=power,
        alpha=alpha,
        run_seconds=run_seconds,
        reset_seconds=reset_seconds,
        sizes=sizes,
        trials=trials,
        draws=draws,
        horizon=horizon,
        as_published=as_published,
        by=by,
    )
