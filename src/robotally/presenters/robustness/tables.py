"""The table views of `robustness`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.grouping import get_field_name
from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.document.tables import Column, TableView
from robotally.episodes.fields import UNNAMED
from robotally.kinematics.metrics import PUBLISHED_METRICS
from robotally.presenters.labels import build_label_columns, format_group_label, format_heading
from robotally.presenters.motion.tables import describe_unrecorded, label_metrics
from robotally.presenters.robustness.changes import (
    TASK_SIZE,
    build_wide_column,
    build_wide_shifts,
    describe_cells,
)
from robotally.presenters.success.tables import RATE_COLUMN

MIN_CELLS_FOR_CORRELATION = 10  # with fewer, it is shown only as a detail

_MAX_SUITE_COUNT = 12
_MAX_MAIN_VIEW_COUNT = 12
_MAX_VIEW_COUNT = 60
_METRIC_COLUMN = Column("metric", "Metric")
_ADJUSTED_P_COLUMN = Column("p_adjusted", "Adjusted p", "p")


def build_views(estimate: RobustnessEstimate) -> list[TableView]:
    """Return the paper's tables, each policy's changes, the success rates, and the details."""
    success, wide_shifts = estimate.success, build_wide_shifts(estimate)
    labels = build_label_columns(success.frame, success.keys, "condition")
    rates = success.frame.with_columns(
        counts=pl.format("{}/{}", "successes", "episodes"), change=-pl.col("fall")
    )
    rate_columns = [
        Column("counts", "Successes"),
        RATE_COLUMN,
        Column("change", "Change (points)", "points"),
    ]
    return [
        *_build_published_views(estimate, wide_shifts),
        *_build_policy_views(estimate, wide_shifts),
        TableView("Success", rates, [*labels, *rate_columns]),
        _build_shift_view(estimate, labels),
        _build_correlation_view(estimate),
        *_build_pair_views(estimate, [label for label in labels if label.name != "policy"]),
    ]


def build_task_view(estimate: RobustnessEstimate) -> TableView:
    """Return the change in each task, the largest first."""
    keys = [key for key in estimate.tasks.keys if key != "metric"]
    frame = estimate.tasks.frame.drop_nulls("change").sort(
        TASK_SIZE, descending=True, maintain_order=True
    )
    frame = frame.with_columns(
        label_metrics(estimate.measurement).alias("_metric_label"),
        _is_decrease=pl.col("change") < 0,
        _is_significant=pl.col("increased") | pl.col("decreased"),
    )
    columns = [
        *build_label_columns(frame, keys, "policy", "task"),
        Column("_metric_label", "Metric"),
        Column("baseline_mean", "Baseline", "number", None),
        Column("mean", "Perturbed", "number", None),
        Column("change_pct", "Change", "change", interval=True, marker="_is_significant"),
        Column("successes", "Successes", "count"),
    ]
    caption = (
        "* is significant after correction over the tasks of its policy, condition and metric."
    )
    return TableView("Changes by task", frame, columns, caption)


def _build_published_views(estimate: RobustnessEstimate, wide: pl.DataFrame) -> Iterator[TableView]:
    """Yield the tables of "Is Success All You Need?": models side by side, for each suite."""
    tested = estimate.shifts.frame.filter(pl.col("tasks") > 0)["metric"]
    specs = [spec for spec in estimate.measurement.recorded_specs if spec.name in tested]
    if not specs:
        return
    rates = estimate.success.frame.select(*estimate.success.keys, "rate", "successes", "episodes")
    is_perturbed = pl.col("condition") != estimate.study.baseline
    keys = estimate.study.cell_keys
    wide = rates.with_row_index("_row").join(wide, on=keys, how="left", nulls_equal=True)
    wide = wide.sort(is_perturbed, pl.min("_row").over("condition"), "_row")
    labels = [
        Column("condition", "Perturbation"),
        *(Column(key, format_heading(get_field_name(key))) for key in estimate.by_keys),
        Column("policy", "Model"),
    ]
    rate = Column("rate", "TSR", "share", ratio=("successes", "episodes"))
    for suite in rates["suite"].unique(maintain_order=True).head(_MAX_SUITE_COUNT):
        rows, suffix = wide.filter(suite=suite), "" if suite == UNNAMED else f", {suite}"
        yield TableView(
            f"Typical behaviour{suffix}",
            rows,
            [*labels, rate, *(build_wide_column(estimate, spec.name) for spec in specs)],
            "TSR is the task success rate (successes/episodes). The other columns describe "
            f"successes. {describe_cells(estimate)}",
            publication_only=True,
        )
        yield TableView(
            f"Consistency{suffix}",
            rows.filter(is_perturbed),
            [*labels, *(Column(f"{s.name}:mad_change_pct", s.label, "change") for s in specs)],
            "Median change over tasks in the median absolute deviation of successes.",
            detail=True,
            publication_only=True,
        )


def _build_policy_views(estimate: RobustnessEstimate, wide: pl.DataFrame) -> Iterator[TableView]:
    study = estimate.study
    labels = build_label_columns(wide, [*estimate.by_keys, "condition"], "condition")
    names = [spec.name for spec in estimate.measurement.recorded_specs]
    column_groups = [
        [
            build_wide_column(estimate, name)
            for name in names
            if (name in PUBLISHED_METRICS) == is_published
        ]
        for is_published in (True, False)
    ]
    column_groups = [columns for columns in column_groups if columns]
    caption = f"{describe_cells(estimate)} {describe_unrecorded(estimate.measurement)}".strip()
    parts = wide.partition_by("policy", "suite", maintain_order=True)[:_MAX_VIEW_COUNT]
    for index, part in enumerate(parts):
        owner = format_group_label(part.row(0, named=True), ["policy", "suite"])
        is_last_main_view = index + 1 == min(len(parts), _MAX_MAIN_VIEW_COUNT)
        for columns in column_groups:
            yield TableView(
                f"{owner}: successes against {study.baseline}",
                part,
                [*labels, *columns],
                caption if is_last_main_view and columns is column_groups[-1] else "",
                detail=index >= _MAX_MAIN_VIEW_COUNT,
            )


def _build_shift_view(estimate: RobustnessEstimate, labels: list[Column]) -> TableView:
    names = [spec.name for spec in estimate.measurement.recorded_specs]
    absolute = [Column("change", "Absolute change", "signed", None, interval=True)]
    columns = [
        *labels,
        _METRIC_COLUMN,
        Column("change_pct", "Change", "change", interval=True),
        *(absolute if {*names} & {*estimate.absolute_metrics} else []),
        Column("geometric_change_pct", "Geometric mean", "change", interval=True),
        Column("p_adjusted", "Adjusted p", "p", marker="significant"),
        Column("mad_change_pct", "MAD", "change"),
        Column("gini_change_pct", "Gini", "change"),
        Column("tasks_increased", "Tasks up", "count"),
        Column("tasks_decreased", "Tasks down", "count"),
        Column("tasks", "Tasks", "count"),
        Column("beyond_selection", "Beyond selection"),
    ]
    frame = estimate.shifts.frame.filter(pl.col("metric").is_in(names))
    caption = (
        "95% intervals, each on its own. * is significant. MAD and Gini are changes of spread."
    )
    frame = frame.with_columns(label_metrics(estimate.measurement))
    return TableView("Every shift", frame, columns, caption, detail=True)


def _build_correlation_view(estimate: RobustnessEstimate) -> TableView:
    frame = estimate.correlations.frame.drop_nulls("rho")
    return TableView(
        "Fall in success against change in behaviour",
        frame.with_columns(label_metrics(estimate.measurement)),
        [
            _METRIC_COLUMN,
            Column("rho", "Spearman's rho", "signed", 2),
            get_correlation_p_column(estimate),
            Column("cells", "Cells", "count"),
        ],
        detail=estimate.study.cells.height < MIN_CELLS_FOR_CORRELATION,
    )


def get_correlation_p_column(estimate: RobustnessEstimate) -> Column:
    """Return the p-value to show for a correlation: the paper's, or the adjusted one."""
    return Column("p", "p", "p") if estimate.as_published else _ADJUSTED_P_COLUMN


def _build_pair_views(estimate: RobustnessEstimate, labels: list[Column]) -> Iterator[TableView]:
    columns = [
        *labels,
        Column("a", "A"),
        Column("b", "B"),
        _METRIC_COLUMN,
        Column("rate_a", "Success of A", "share"),
        Column("rate_b", "Success of B", "share"),
        Column("change_a_pct", "Change of A", "change"),
        Column("change_b_pct", "Change of B", "change"),
        Column("difference", "Difference of log ratios", "signed", 3, interval=True),
        Column("changed_more", "Changed more", missing="unresolved"),
    ]
    correction = "Which changed more is corrected over all pairs and metrics."
    for title, table, caption in [
        (
            "Policies with like success rates",
            estimate.matched,
            f"Success rates within 5 points. {correction}",
        ),
        ("Higher success, larger change", estimate.reversals, correction),
    ]:
        frame = table.frame.with_columns(label_metrics(estimate.measurement))
        yield TableView(title, frame, columns, caption, detail=True)
