"""Split each significant change from the baseline among phases, and name its cause."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.robustness.arms import Study
from robotally.analyses.robustness.contrasts import Contrasts
from robotally.analyses.robustness.shifts import (
    ALPHA,
    CELL,
    IS_DIRECTION_CONSISTENT,
    MIN_CHANGE_PCT,
    estimate_shifts,
)
from robotally.episodes.batch import Floats
from robotally.kinematics.events.phases import ADDITIVE_METRICS, PHASES
from robotally.kinematics.metrics import METRICS
from robotally.stats.multiplicity import Family

# The event that each cause consists of, as a metric.
METRIC_BY_CAUSE = {"missed_grasp": "missed_grasps", "slip": "slips", "stall": "stall_time_s"}
MIN_CAUSE_SHARE = 0.25  # of a change, for a cause to be named


@dataclass(frozen=True)
class Attribution:
    """The changes of successes from the baseline.

    Attributes:
        changes: By cell and metric: the change, whether it is significant, and its `cause`.
        parts: For each significant change, the part of each phase and of each cause.
    """

    changes: ResultTable
    parts: ResultTable


def split_totals(totals: Floats) -> dict[tuple[str, str], Floats]:
    """Reduce `totals`, of shape (episodes, subphases, 2), to its parts by phase and by cause."""
    by_subphase = totals.sum(axis=2)
    by_phase = [*by_subphase.T[:-2], by_subphase[:, -2:].sum(axis=1)]
    by_cause = {
        "missed_grasp": totals[:, -2, 0],
        "slip": totals[:, -1, 0],
        "stall": totals[:, :, 1].sum(axis=1),
        "other": totals[:, :-2, 0].sum(axis=1),
    }
    parts = {("phase", name): values for name, values in zip(PHASES, by_phase, strict=True)}
    return parts | {("cause", name): values for name, values in by_cause.items()}


@np.errstate(divide="ignore", invalid="ignore")
def attribute_changes(study: Study, table: pl.DataFrame, totals: Floats) -> Attribution:
    """Test the additive metrics and the events as one family, and split the significant changes.

    Args:
        study: The arms to compare.
        table: The measured episodes of `study`, in its order.
        totals: Their `Detection.phase_totals`, scaled to the metrics of `table`.
    """
    successes, keys = table.filter(study.is_success), [*study.cell_keys, "metric"]
    shifts = {
        name: estimate_shifts(study, successes, METRICS[name], as_published=False)
        for name in (*ADDITIVE_METRICS, *METRIC_BY_CAUSE.values())
    }
    changes = _mark_significant(pl.concat(shift.cells for shift in shifts.values()))
    has_grasps = table["picks"].is_not_null().to_numpy()

    parts = []
    for index, name in enumerate(ADDITIVE_METRICS):
        cells = changes.filter(metric=name)
        if not cells["significant"].any():
            continue
        whole = shifts[name].contrasts
        for (partition, part), values in split_totals(totals[:, index]).items():
            if part not in ("stall", "other"):
                values = np.where(has_grasps, values, np.nan)
            if part == "stall":
                values = np.where(table["stalls"].is_not_null().to_numpy(), values, np.nan)
            columns = _estimate_difference(whole, values)
            labels = pl.lit(partition).alias("partition"), pl.lit(part).alias("part")
            frame = cells.select(*keys, CELL, *labels, "significant", _total="change", **columns)
            parts.append(frame.filter("significant").drop("significant").drop_nulls("change"))
    empty = changes.clear().select(
        *keys, CELL, pl.lit("").alias("partition"), pl.lit("").alias("part"), _total="change"
    )
    empty = empty.with_columns(**dict.fromkeys(["change", "change_low", "change_high"], "_total"))
    frame = pl.concat([empty, *parts]).with_columns(share=pl.col("change") / pl.col("_total"))

    episode_shares = pl.concat(
        _compute_episode_shares(shifts[name].contrasts, name) for name in METRIC_BY_CAUSE.values()
    )
    changes = changes.join(episode_shares, on=[CELL, "metric"], how="left", maintain_order="left")
    frame = _mark_causes(frame, changes).sort(CELL, maintain_order=True)
    causes = (
        frame.filter("is_cause").sort("share").group_by(CELL, "metric").agg(cause=pl.last("part"))
    )
    changes = changes.join(causes, on=[CELL, "metric"], how="left", maintain_order="left")
    names = ["baseline_mean", "mean", "change", "change_low", "change_high", "p", "p_adjusted"]
    names += ["significant", "cause", "baseline_episode_share", "episode_share"]
    return Attribution(
        ResultTable(changes.sort(CELL, maintain_order=True).select(*keys, *names), keys),
        ResultTable(frame.drop(CELL, "_total"), [*keys, "partition", "part"]),
    )


def _mark_significant(cells: pl.DataFrame) -> pl.DataFrame:
    p = cells["p"].to_numpy()
    adjusted_p = pl.Series(Family.from_tests(~np.isnan(p)).adjust_p_values(p), nan_to_null=True)
    is_large = 100 * pl.col("change").abs() >= MIN_CHANGE_PCT * pl.col("baseline_mean")
    is_significant = (adjusted_p <= ALPHA) & is_large & pl.col(IS_DIRECTION_CONSISTENT)
    return cells.with_columns(p_adjusted=adjusted_p, significant=is_significant.fill_null(False))


def _estimate_difference(whole: Contrasts, values: Floats) -> Mapping[str, pl.Series]:
    """Estimate each cell's change of `values`, over the episodes that `whole` uses."""
    contrasts = Contrasts(whole.study, values + 0 * whole.values, whole.is_comparable)
    task_counts = contrasts.task_counts[whole.study.pair_cell]
    difference = contrasts.average_cells(contrasts.compute_differences(task_counts))
    columns = zip(
        ["change", "change_low", "change_high"],
        [difference.value, *difference.compute_limits()],
        strict=True,
    )
    return {name: pl.Series(column, nan_to_null=True) for name, column in columns}


def _compute_episode_shares(whole: Contrasts, name: str) -> pl.DataFrame:
    """Return each cell's mean over tasks of the share of successes that have the event."""
    study = whole.study
    means = Contrasts(study, np.sign(whole.values), whole.is_comparable).samples.mean
    sides: Sequence[tuple[str, Floats]] = [
        ("baseline_episode_share", means[study.baseline_arm]),
        ("episode_share", means[study.perturbed_arm]),
    ]
    return pl.DataFrame(
        pl.Series(
            column,
            whole.sum_cells(np.where(whole.is_testable, shares, 0)) / whole.task_counts,
            nan_to_null=True,
        )
        for column, shares in sides
    ).with_columns(pl.int_range(pl.len()).alias(CELL), metric=pl.lit(name))


def _mark_causes(parts: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Add `is_cause`: the part is large, and its event changed significantly in that direction.

    Without the second condition, a uniform slowdown would be blamed on the longest phase.
    """
    cause_by_metric = {metric: cause for cause, metric in METRIC_BY_CAUSE.items()}
    events = changes.filter(pl.col("metric").is_in(list(cause_by_metric))).select(
        CELL,
        part=pl.col("metric").replace(cause_by_metric),
        _event_change=pl.col("change") * (pl.col("p") <= ALPHA / len(METRIC_BY_CAUSE)),
    )
    is_cause = (pl.col("share") >= MIN_CAUSE_SHARE) & (
        pl.col("_event_change") * pl.col("_total") > 0
    )
    parts = parts.join(events, on=[CELL, "part"], how="left", maintain_order="left")
    return parts.with_columns(is_cause=is_cause.fill_null(False)).drop("_event_change")
