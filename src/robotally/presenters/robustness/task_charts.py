"""The figures of the tasks behind a change. `shifts` is a result of `annotate_shifts`."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from robotally.analyses.estimate import replace_non_finite
from robotally.analyses.grouping import get_field_name
from robotally.analyses.motion.estimation import MotionEstimate
from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.core.text import format_list
from robotally.document.figure import Figure
from robotally.document.style import GREY, NAVY, Palette
from robotally.episodes.fields import IS_SUCCESS
from robotally.presenters.charts import labels
from robotally.presenters.charts.figures import INTERVAL_CAPTION
from robotally.presenters.charts.labels import MAX_ROW_COUNT
from robotally.presenters.charts.panels import (
    BOX_CAPTION,
    build_box_panel,
    build_interval_panel,
    compute_quantiles,
)
from robotally.presenters.labels import find_varying_keys
from robotally.presenters.motion.tables import build_metric_column
from robotally.presenters.robustness.changes import TASK_SIZE, build_value_column, rank_shifts

_MIN_TASK_COUNT = 3
_MAX_TASK_COUNT = 12
_MAX_BOX_COUNT = 8_000
_LEGEND = {"Baseline": GREY, "Perturbed": NAVY}


def build_task_spreads(
    estimate: RobustnessEstimate, shifts: pl.DataFrame, motion: MotionEstimate
) -> Iterator[Figure]:
    """Draw each task's baseline and perturbed successes; the largest change is selected first."""
    is_measured = pl.col("metric").is_in(list(motion.units))
    tested = estimate.tasks.frame.filter(is_measured).drop_nulls("change")
    if (ranked := rank_shifts(shifts.filter(is_measured))).is_empty():
        return
    first, baseline = ranked.row(0, named=True), estimate.study.baseline
    choice_keys = ["policy", "suite", "condition", "metric"]
    choice_count = _MAX_BOX_COUNT // (2 * _MIN_TASK_COUNT)
    kept_choices = ranked.select(choice_keys).unique(maintain_order=True).head(choice_count)
    task_count = min(_MAX_BOX_COUNT // (2 * kept_choices.height), _MAX_TASK_COUNT)
    tasks = tested.group_by(*choice_keys, "task", maintain_order=True).agg(_size=TASK_SIZE.max())
    drawn = tasks.filter(
        pl.col("_size").rank("ordinal", descending=True).over(choice_keys) <= task_count
    )
    drawn = drawn.join(kept_choices, on=choice_keys, how="semi", maintain_order="left")

    titles = {name: build_metric_column(motion, name).label for name in drawn["metric"].unique()}
    successes = motion.episode_metrics.frame.filter(IS_SUCCESS)
    arm_keys = ["policy", "suite", "task", "condition"]
    quantiles = pl.concat(
        compute_quantiles(successes, arm_keys, name).with_columns(metric=pl.lit(name))
        for name in titles
    )
    policy_label = labels.join_labels(find_varying_keys(tasks, ["policy", "suite"], "policy"))
    drawn = drawn.select(
        *arm_keys, "metric", Policy=policy_label, Condition="condition", row="task"
    )
    drawn = drawn.with_columns(Measure=pl.col("metric").replace(titles))
    drawn = drawn.with_columns(map(labels.escape_labels, drawn["Policy", "Condition"]))
    sides = [
        drawn.with_columns(series=pl.lit("Baseline"), condition=pl.lit(baseline)),
        drawn.with_columns(series=pl.lit("Perturbed")),
    ]
    boxes = pl.concat(sides).join(quantiles, on=[*arm_keys, "metric"], maintain_order="left")
    initial = drawn.filter(pl.col(key) == first[key] for key in choice_keys)
    choices = initial.select("Policy", "Condition", "Measure").row(0, named=True)
    panel = build_box_panel(
        "", boxes, choices["Measure"], _LEGEND, side_by_side=True, choice_columns=list(choices)
    )
    caption = f"Successes only. {BOX_CAPTION}"
    if drawn.height < tasks.height:
        caption += f" For each choice, the {task_count} tasks that changed most are drawn."
    if estimate.by_keys:
        caption += (
            f" All values of {format_list(map(get_field_name, estimate.by_keys))} are pooled."
        )
    title = "Task by task, baseline against perturbed"
    yield Figure("task_spreads", title, caption, [panel], 1, _LEGEND, choices=choices)


def build_task_changes(
    estimate: RobustnessEstimate, shifts: pl.DataFrame, palette: Palette
) -> Figure:
    """Draw the tasks of the largest change, for a document that has no episodes to draw."""
    first = rank_shifts(shifts).row(0, named=True)
    tasks = estimate.tasks.frame.filter(
        pl.col(key).eq_missing(first[key]) for key in estimate.shifts.keys
    )
    column = build_value_column(estimate, first["metric"])
    title = (
        f"{tasks.select(labels.join_labels(estimate.study.cell_keys)).item(0, 0)}: {column.label}"
    )
    name = "change_pct" if column.style == "change" else "change"
    drawn = tasks.filter(
        pl.col(name).abs().fill_null(0).rank("ordinal", descending=True) <= MAX_ROW_COUNT
    )
    panel = build_interval_panel(
        title,
        replace_non_finite(drawn),
        replace(column, name=name, label="Change", interval=True),
        pl.col("task"),
        palette.get_legend([first["policy"]]),
        reference_value=0,
    )
    caption = INTERVAL_CAPTION + labels.describe_truncation(tasks.height, MAX_ROW_COUNT, "tasks")
    return Figure("task_changes", "The largest change, task by task", caption, [panel])
