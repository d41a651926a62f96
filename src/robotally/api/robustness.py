"""`robotally.robustness`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE
from robotally.kinematics.metrics import MetricSelection
from robotally.presenters.robustness import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def robustness(
    *inputs: Episodes | Readable,
    baseline: str = BASELINE,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    as_published: bool = False,
    **options: Unpack[ReadOptions],
) -> Result:
    """Compare each condition's successes with the same policy's baseline, task by task.

    Args:
        baseline: The name of the unperturbed condition.
        by: Fields that split the result; commas may separate them.
        metrics: Motion metrics by name, or "published" (the default) or "all". An item
            `{"name": function}` adds a custom metric, as in `motion`.
        analysis_rate: The rate in Hz at which to measure motion, if lower than the recorded one.
        as_published: Whether to use the paper's statistics where robotally's differ.

    Returns:
        The tables `shifts`, `tasks`, `success`, `correlations`, `matched` and `reversals`.
        `shifts.significant` is corrected over the whole result.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        baseline=baseline,
        by=by,
        metrics=metrics,
        analysis_rate=analysis_rate,
        as_published=as_published,
    )
