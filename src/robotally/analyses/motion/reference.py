"""Relate each policy's successes to those of a reference, such as demonstrations, task by task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import group_rows
from robotally.analyses.motion.means import build_design, estimate_clustered_means
from robotally.analyses.reference import is_reference
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_LABELLED, IS_SUCCESS
from robotally.episodes.trajectories.iterator import assemble_trajectories
from robotally.kinematics.measure import Measurement, measure_episodes
from robotally.kinematics.spec import MetricSpec
from robotally.kinematics.units import find_unit_conflict
from robotally.stats.ratios import WelchEstimates, compute_log_ratio_bias

PATH_POINT_COUNT = 32
DISTANCE_COLUMN = "reference_distance"


class ReferenceComparison(NamedTuple):
    """The tables of `MotionEstimate` that relate to the reference."""

    ratios: ResultTable
    task_ratios: ResultTable
    distances: ResultTable | None
    episode_distances: pl.Series  # row for row with the episode table


def compare_with_reference(
    episodes: Episodes,
    measurement: Measurement,
    specs: Sequence[MetricSpec],
    keys: Sequence[str],
    reference: str,
) -> ReferenceComparison:
    """Compute the ratios of `specs` to `reference`, and path distances, for each group `keys`.

    The reference's successes are used, and its unlabelled episodes, since demonstrations often
    have no outcome.
    """
    table = measurement.table
    is_demonstration, is_compared = (
        table.select(mask).to_series().to_numpy()
        for mask in (
            is_reference(reference) & (IS_SUCCESS | ~IS_LABELLED),
            ~is_reference(reference) & IS_SUCCESS,
        )
    )
    task = group_rows(table, ["suite", "task"])[1]
    is_compared = is_compared & np.isin(task, task[is_demonstration])
    if not is_compared.any():
        tasks = table.filter(is_demonstration)["task"].unique(maintain_order=True)
        raise InputError(
            f"No other policy has a success in a suite and task of the reference {reference!r}"
            + (f" ({format_list(tasks, 3)})." if len(tasks) else ", which has no success."),
            f"Make the names agree with {format_list(map(format_option_name, ['map', 'set']))}.",
            code="no_reference_tasks",
        )
    ratios, task_ratios = _compute_ratios(table, specs, keys, task, is_demonstration, is_compared)

    distances = _compute_distances(episodes, measurement, task, is_demonstration)
    series = pl.Series(DISTANCE_COLUMN, distances, nan_to_null=True)
    groups, group = group_rows(table, keys)
    values = np.where(is_compared, distances, np.nan)
    means, _ = estimate_clustered_means(build_design(table, group), values, group, groups.height)
    with np.errstate(over="ignore"):
        low, high = np.exp(means.take_logs().compute_limits())
    summary = groups.with_columns(
        successes=np.bincount(group[~np.isnan(values)], minlength=groups.height),
        distance=means.value,
        distance_low=low,
        distance_high=high,
    ).filter(pl.col("successes") > 0)
    distance_table = ResultTable(summary, keys) if summary.height else None
    return ReferenceComparison(ratios, task_ratios, distance_table, series)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _compute_ratios(
    table: pl.DataFrame,
    specs: Sequence[MetricSpec],
    keys: Sequence[str],
    task: Ints,
    is_demonstration: Bools,
    is_compared: Bools,
) -> tuple[ResultTable, ResultTable]:
    task_keys = list(dict.fromkeys([*keys, "suite", "task"]))
    arms, arm = group_rows(table, task_keys)
    compared_arms, first_rows = np.unique(arm[is_compared], return_index=True)
    arm_task, labels = task[is_compared][first_rows], arms[compared_arms]
    groups, group = group_rows(labels, keys)
    design, episode_group = build_design(table, arm), group_rows(table, keys)[1]
    group_index = episode_group[is_compared][first_rows][np.unique(group, return_index=True)[1]]

    def build_ratio_columns(
        log_ratio: WelchEstimates, bias: Floats | float = 0
    ) -> dict[str, Floats]:
        low, high = log_ratio.compute_limits()
        limits = {"ratio_low": low + np.minimum(bias, 0), "ratio_high": high + np.maximum(bias, 0)}
        return {name: np.exp(logs) for name, logs in {"ratio": log_ratio.value, **limits}.items()}

    summaries, task_frames = [], []
    for spec in specs:
        values = spec.sign * table[spec.name].to_numpy()
        own_values = np.where(is_compared, values, np.nan)
        own = estimate_clustered_means(design, own_values, arm, arms.height)[0].take(compared_arms)
        reference_values = np.where(is_demonstration, values, np.nan)
        others = estimate_clustered_means(design, reference_values, task, int(task.max()) + 1)[
            0
        ].take(arm_task)
        log_ratio = own.take_logs().subtract(others.take_logs())
        task_frames.append(
            labels.with_columns(
                metric=pl.lit(spec.name),
                mean=spec.sign * own.value,
                reference_mean=spec.sign * others.value,
                **build_ratio_columns(log_ratio),
            )
        )
        # A task with one success has no variance; it is omitted unless all of a group's are.
        is_usable = np.isfinite(log_ratio.value + log_ratio.variance)
        is_usable |= (np.bincount(group, is_usable) == 0)[group] & np.isfinite(log_ratio.value)
        log_ratio = log_ratio.replace_values(np.where(is_usable, log_ratio.value, np.nan))
        task_counts = np.bincount(group[is_usable], minlength=groups.height)
        bias = compute_log_ratio_bias(own.take_logs().variance, others.take_logs().variance)
        rows = np.flatnonzero(np.isfinite(own_values))
        effect = design.estimate_effect(
            own_values[rows],
            np.ones(len(rows)),
            episode_group[rows],
            rows=rows,
            group_count=int(episode_group.max()) + 1,
        )[group_index]
        mean_log_ratio = log_ratio.average_groups(group, groups.height)
        summaries.append(
            groups.with_columns(
                metric=pl.lit(spec.name),
                tasks=task_counts,
                **build_ratio_columns(
                    mean_log_ratio.inflate_variance(effect.ratio, effect.df),
                    np.bincount(group, np.where(is_usable, bias, 0)) / task_counts,
                ),
            )
        )
    if not specs:
        raise InputError(
            "No metric has a ratio scale, and the same unit in the reference and the others.",
            f"Measure one such as path_length, or declare {format_option_name('units')}.",
            code="no_reference_metrics",
        )
    return (
        ResultTable(pl.concat(summaries), [*keys, "metric"]),
        ResultTable(pl.concat(task_frames), [*task_keys, "metric"]),
    )


def _compute_distances(
    episodes: Episodes, measurement: Measurement, task: Ints, is_demonstration: Bools
) -> Floats:
    """Return each path's distance to the nearest demonstration, over the demonstrations' median.

    A demonstration's own distance is to the nearest other one. The result is NaN without an end
    effector, with conflicting units, or in a task with under two demonstrations.
    """
    from scipy.spatial.distance import cdist

    distances = np.full(len(task), np.nan)
    path_table = measurement.table
    if "path_length" not in measurement.specs:
        path_table = measure_episodes(episodes, ["path_length"]).table
    if find_unit_conflict(path_table, episodes.sources, "path_length"):
        return distances
    paths = np.full((len(task), 3 * PATH_POINT_COUNT), np.nan)
    has_path, durations = path_table["path_length"].is_not_null(), measurement.table["duration_s"]
    for trajectory in assemble_trajectories(episodes.table, episodes.iter_batches(["ee"])):
        if (positions := trajectory.ee) is not None and has_path[trajectory.index]:
            if measurement.method["ends_aligned"] and trajectory.t is not None:
                positions = positions[trajectory.t <= durations[trajectory.index]]
            paths[trajectory.index] = _resample_by_arc_length(positions).ravel()
    is_valid = np.isfinite(paths).all(axis=1)
    for index in np.unique(task[is_demonstration]):
        rows = np.flatnonzero(is_valid & (task == index))
        demonstrations = rows[is_demonstration[rows]]
        if len(demonstrations) > 1:
            pairwise = cdist(paths[rows], paths[demonstrations])
            nearest = np.where(rows[:, None] == demonstrations, np.inf, pairwise).min(axis=1)
            scale = np.median(nearest[is_demonstration[rows]])
            distances[rows] = nearest / scale if scale > 0 else np.nan
    return distances


def _resample_by_arc_length(positions: Floats) -> Floats:
    """Return `PATH_POINT_COUNT` equally spaced points on a path, so that pace has no effect."""
    arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(positions, axis=0), axis=1)))
    grid = np.linspace(0, arc[-1], PATH_POINT_COUNT)
    return np.array([np.interp(grid, arc, coordinate) for coordinate in positions.T])
