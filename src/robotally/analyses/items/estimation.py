"""The estimate of `items`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.estimate import Estimate, ResultTable, replace_non_finite
from robotally.analyses.grouping import add_group_keys
from robotally.analyses.items.curve_tests import compare_curves
from robotally.analyses.items.curves import CurveGrid
from robotally.analyses.items.inputs import select_timed, validate_seconds
from robotally.analyses.items.scores import ItemScorer
from robotally.analyses.items.timeline import Timeline, TimelineAudit
from robotally.analyses.reference import resolve_reference
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.batch import Ints
from robotally.episodes.collection import Episodes
from robotally.stats.survival import Curves
from robotally.suites.phail import ITEM_LIMIT_S

MAX_CLASS_CURVE_COUNT = 200

_COUNT_COLUMNS = ("runs", "unannotated_runs", "items_loaded")


@dataclass(frozen=True, kw_only=True)
class ItemsEstimate(Estimate):
    """Per-item scores and time-to-success curves, with equal weights for the classes."""

    items: ResultTable  # null scores for a system that lacks a class
    classes: ResultTable
    shared: ResultTable | None  # over the shared classes, if some system lacks a class
    curves: ResultTable
    tests: ResultTable
    runs: StratifiedRuns
    design: DesignSummary
    audit: TimelineAudit
    reference: str | None
    item_limit: float
    horizon: float
    as_published: bool
    is_single_goal: bool
    is_limit_reached: bool  # whether `item_limit` could have disqualified anything
    truncated_run_count: int  # runs whose timer ended before the current item's limit


def estimate_items(
    episodes: Episodes,
    *,
    reference: str | None = None,
    item_limit: float = ITEM_LIMIT_S,
    horizon: float | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
    study_key_count: int = 0,
) -> ItemsEstimate:
    """See `robotally.items`, and `StratifiedRuns.from_table` for `study_key_count`."""
    item_limit = validate_seconds("item_limit", item_limit)
    episodes, keys = add_group_keys(select_timed(episodes, "timing items"), by, "policy", "serving")
    runs = StratifiedRuns.from_table(episodes.table, keys, (), study_key_count)
    reference = None if reference is None else resolve_reference(episodes, reference)
    timeline = Timeline.from_runs(runs, episodes)
    attempts = timeline.build_attempts(as_published)
    horizon = timeline.resolve_horizon(horizon, as_published)
    annotated = np.flatnonzero(timeline.unannotated_count == 0)
    curves = Curves(attempts, runs.cell_of_run)
    grid = CurveGrid(curves, horizon, runs.design)
    reference_cell = _find_reference_cells(runs, annotated, reference)
    scorer = ItemScorer(timeline, curves, grid.compute_scores, item_limit, horizon, reference_cell)
    builder = _TableBuilder(timeline, scorer, grid)

    system = runs.system_of_cell[annotated]
    class_count = np.bincount(runs.split_of_class)[runs.split_of_system[system]]
    complete = annotated[np.bincount(system)[system] == class_count]
    shared = runs.select_shared_cells(annotated)
    has_shared_table = len(shared) and not np.array_equal(shared, complete)
    classes = builder.build_class_table(annotated)
    first_curves = Curves(attempts.select_first_attempts(), runs.cell_of_run)
    first_grid = CurveGrid(first_curves, horizon, runs.design)
    rmst = classes.frame["rmst_s"].to_numpy()
    tests = compare_curves(runs, attempts, grid, annotated, rmst, horizon, as_published)
    is_timeout = (runs.table["outcome"] == "timeout").to_numpy()
    is_truncated = timeline.compute_remaining_times(timeline.is_placement) < item_limit - 1
    return ItemsEstimate(
        episodes=episodes,
        items=builder.build_system_table(complete),
        classes=classes,
        shared=builder.build_system_table(shared) if has_shared_table else None,
        curves=builder.build_curve_table(
            annotated, shared if len(shared) else annotated, first_grid
        ),
        tests=ResultTable(tests, [*keys, "a", "b"]),
        runs=runs,
        design=runs.design.summarize_means(grid.compute_scores, runs.system_of_cell),
        audit=timeline.audit_events(attempts, horizon),
        reference=reference,
        item_limit=item_limit,
        horizon=horizon,
        as_published=as_published,
        is_single_goal=timeline.is_single_goal,
        is_limit_reached=not timeline.is_single_goal or timeline.max_time > item_limit,
        truncated_run_count=0
        if timeline.is_single_goal
        else int(np.sum(is_timeout & is_truncated)),
    )


class _TableBuilder:
    """Builds a row for every system or cell, with null scores where no cell of it is selected."""

    def __init__(self, timeline: Timeline, scorer: ItemScorer, grid: CurveGrid) -> None:
        runs = self._runs = timeline.runs
        self._scorer, self._grid = scorer, grid
        self._has_class_curves = runs.cells.height <= MAX_CLASS_CURVE_COUNT
        self._cells = runs.cells.with_columns(
            runs=np.bincount(runs.cell_of_run),
            unannotated_runs=timeline.unannotated_count,
            items_loaded=np.bincount(runs.cell_of_run, runs.get_values("items_total")).astype(int),
        )

    def build_system_table(self, cells: Ints) -> ResultTable:
        system = self._runs.system_of_cell
        is_counted = np.isin(np.arange(len(system)), cells) | ~np.isin(system, system[cells])
        groups = self._cells.filter(is_counted).group_by("_system", maintain_order=True)
        counts = groups.agg(pl.len().alias("classes"), pl.col(_COUNT_COLUMNS).sum()).drop("_system")
        labels = self._runs.systems.select(self._runs.system_labels).hstack(counts)
        frame = self._join_scores(labels, cells, system[cells], with_bands=True)
        return ResultTable(frame, self._runs.system_keys)

    def build_class_table(self, cells: Ints) -> ResultTable:
        runs = self._runs
        labels = self._cells.select(*runs.system_labels, *runs.class_keys, *_COUNT_COLUMNS)
        frame = self._join_scores(labels, cells, cells, with_bands=self._has_class_curves)
        return ResultTable(frame, [*runs.system_keys, *runs.class_keys])

    def build_curve_table(self, cells: Ints, balanced: Ints, first_grid: CurveGrid) -> ResultTable:
        runs = self._runs
        systems, group = np.unique(runs.system_of_cell[balanced], return_inverse=True)
        labels = runs.systems[systems].select(runs.system_labels)
        parts = [
            grid.compute_bands(balanced, group).build_table(labels, curve)
            for grid, curve in [(self._grid, "balanced"), (first_grid, "first_item")]
        ]
        cells = cells if self._has_class_curves else cells[:0]
        labels = self._cells[cells].select(*runs.system_labels, *runs.class_keys)
        by_class = self._grid.compute_bands(cells, np.arange(len(cells))).build_table(
            labels, "class"
        )
        frame = pl.concat([*parts, by_class], how="diagonal").select(by_class.columns)
        return ResultTable(frame, [*runs.system_keys, *runs.class_keys, "curve", "time_s"])

    def _join_scores(
        self, labels: pl.DataFrame, cells: Ints, row_of_cell: Ints, with_bands: bool
    ) -> pl.DataFrame:
        rows, group = np.unique(row_of_cell, return_inverse=True)
        scores = self._scorer.compute_scores(cells, group)
        if with_bands:
            limits = self._grid.compute_bands(cells, group).compute_median_limits()
            scores = scores.with_columns(**limits)
        else:
            scores = scores.with_columns(median_s_low=np.nan, median_s_high=np.nan)
        scores = replace_non_finite(scores).with_columns(_row=pl.Series(rows, dtype=pl.UInt32))
        labels = labels.with_row_index("_row")
        return labels.join(scores, on="_row", how="left", maintain_order="left").drop("_row")


def _find_reference_cells(runs: StratifiedRuns, cells: Ints, reference: str | None) -> Ints:
    """Return for each cell the reference's cell of the same class among `cells`, or -1."""
    is_reference = np.array([name == reference for name in runs.names])
    reference_cells = cells[is_reference[runs.system_of_cell[cells]]]
    cell_of_class = np.full(runs.classes.height, -1)
    cell_of_class[runs.class_of_cell[reference_cells]] = reference_cells
    return cell_of_class[runs.class_of_cell]
