"""`robotally.compare`."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.compare import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def compare(
    *inputs: Episodes | Readable,
    policies: str | Sequence[str] = (),
    metric: str | None = None,
    lower_is_better: bool = False,
    weights: Mapping[str, float] | str | Sequence[str] | None = None,
    sequential: bool | None = None,
    max_pairs: int | None = None,
    not_worse_by: float | str | None = None,
    fail_on: Literal["inconclusive", "worse"] | None = None,
    alpha: float | None = None,
    horizon: float | None = None,
    analysis_rate: float | None = None,
    align_ends: bool | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
    **options: Unpack[ReadOptions],
) -> Result:
    """Decide which of two or more policies is better, on the classes that they share.

    Args:
        policies: The policies to compare; by default all.
        metric: "success", "completion", "uph", "time_to_success", "mtbf_s", "score", a motion
            metric, or any numeric column. In a sequential test, "uph_wins" and the like count the
            pairs won.
        lower_is_better: The direction of a `metric` that is a column.
        weights: The weight of each task, such as {"towels": 3, "spoons": 1}; equal by default.
        sequential: Whether to replay pairs in their order of running, and stop early.
        max_pairs: The budget of the sequential test; by default 100.
        not_worse_by: The margin of a gate on the first of `policies`: 0.05 or "5%" for a share or a
            ratio, and otherwise in the metric's unit. `Result.passed` holds the outcome.
        fail_on: With "worse", `Result.passed` is false only if a regression is shown.
        alpha: The two-sided significance level; by default 0.05.
        horizon: The time in seconds at which time to success stops counting.
        analysis_rate: The rate in Hz at which to measure motion, if lower than the recorded one.
        align_ends: Whether to measure motion only up to the gripper's final release; by default
            if the policies' recordings end differently.
        as_published: Whether to use the paper's statistics where robotally's differ.
        by: Fields that split the result; commas may separate them.

    Returns:
        The tables `comparison`, `ranking`, `classes`, `best` and `gate`. A sequential test has
        only `comparison` and `gate`.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        policies=policies,
        metric=metric,
        lower_is_better=lower_is_better,
        weights=weights,
        fail_on=fail_on,
        align_ends=align_ends,
        sequential=sequential,
        max_pairs=max_pairs,
        not_worse_by=not_worse_by,
        alpha=alpha,
        horizon=horizon,
        analysis_rate=analysis_rate,
        as_published=as_published,
        by=by,
    )
