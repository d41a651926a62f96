"""The tasks in which the first policy of a comparison is behind."""

import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate, estimate_comparison
from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import get_field_name
from robotally.analyses.stratified_runs import CLASS_FIELDS


def find_task_regressions(estimate: CompareEstimate) -> ResultTable:
    """Compare each class alone, and return those where A is behind, the significant ones first.

    Verdicts are corrected over all classes. These tests are never sequential.
    """
    settings, metric = estimate.settings, estimate.settings.test.metric
    by_task = estimate_comparison(
        estimate.episodes,
        policies=settings.names,
        metric=metric.name,
        lower_is_better=metric.source == "column" and not metric.higher_is_better,
        sequential=False,
        alpha=settings.test.alpha,
        horizon=estimate.horizon,
        analysis_rate=estimate.measurement.get("analysis_rate_hz"),
        by=list(dict.fromkeys([*map(get_field_name, settings.by_keys), *CLASS_FIELDS])),
    )
    frame, keys = by_task.comparison
    advantage = metric.sign * (pl.col("score_a") - pl.col("score_b"))
    behind = frame.filter(pl.col("a") == estimate.runs.names[0], advantage < 0)
    behind = behind.with_columns(significant=pl.col("verdict") == "b")
    return ResultTable(behind.sort(~pl.col("significant"), advantage, maintain_order=True), keys)
