"""Whether two policies ran under the same time limit."""

import numpy as np
import polars as pl

from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.analyses.throughput.runs import STATED_TIMER
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.fields import UNNAMED

_STATED_TOLERANCE = 0.002
_OBSERVED_TOLERANCE = 0.05  # real runs overshoot their timer slightly
_MIN_TIMEOUT_COUNT = 3


class TimeLimits:
    """Each cell's mean time limit: as stated, or else as inferred from its timeouts."""

    def __init__(self, runs: StratifiedRuns) -> None:
        self._labels = runs.cells["_label"]
        stated = pl.coalesce(STATED_TIMER, pl.col("step_limit") / pl.col("rate_hz"))
        timeout_duration = pl.when(pl.col("outcome") == "timeout").then("duration_s")
        item_count = pl.col("items_total").fill_null(1)
        cells = runs.table.group_by("_cell", maintain_order=True).agg(
            stated=stated.mean(),
            stated_per_item=(stated / item_count).mean(),
            observed=_find_constant(timeout_duration),
            observed_per_item=_find_constant(timeout_duration / item_count),
            steps=pl.col("step_limit").mean(),
            min_s=stated.min(),
            max_s=stated.max(),
            min_steps=pl.col("step_limit").min(),
            max_steps=pl.col("step_limit").max(),
        )
        self._ranges = cells.select("min_s", "max_s", "min_steps", "max_steps")
        is_inferred = pl.col("stated").is_null()
        self._seconds, self._seconds_per_item, self._steps, self._tolerance = (
            column.to_numpy()
            for column in cells.select(
                pl.coalesce("stated", "observed"),
                pl.coalesce("stated_per_item", "observed_per_item"),
                "steps",
                pl.when(is_inferred).then(_OBSERVED_TOLERANCE).otherwise(_STATED_TOLERANCE),
            )
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def find_conflicts(self, a: Ints, b: Ints, horizon: float | None = None) -> Bools:
        """Return which pairs of cells differ in their limit, unless both reach `horizon`."""
        tolerance = np.maximum(self._tolerance[a], self._tolerance[b])

        def compute_distance(limits: Floats) -> Floats:
            return np.asarray(np.abs(np.log(limits[a] / limits[b])))

        # Limits are equal if they are equal either for the run or for each item loaded.
        distance = np.fmin(
            compute_distance(self._seconds), compute_distance(self._seconds_per_item)
        )
        differs = np.where(
            np.isnan(distance), compute_distance(self._steps) > 0, distance > tolerance
        )
        if horizon is not None:
            shorter = np.minimum(self._seconds[a], self._seconds[b])
            differs &= ~(shorter * (1 + tolerance) >= horizon)
        return differs

    def describe_comparisons(
        self, a: Ints, b: Ints, comparison: Ints, count: int, horizon: float | None = None
    ) -> list[pl.Series]:
        """Return `_conflict` and `_max_steps` of each comparison's first conflicting cells."""
        conflicts = np.flatnonzero(self.find_conflicts(a, b, horizon))
        rows: list[tuple[str | None, int | None]] = [(None, None)] * count
        for i in conflicts[np.unique(comparison[conflicts], return_index=True)[1]].tolist():
            rows[comparison[i]] = self.describe_conflict(int(a[i]), int(b[i]))
        schema = {"_conflict": pl.String, "_max_steps": pl.Int64}
        return pl.DataFrame(rows, schema, orient="row").get_columns()

    def describe_conflict(self, a: int, b: int) -> tuple[str, int | None]:
        """Return the `reason` of two cells that conflict, and a step limit that resolves it."""
        label, limits = self._labels[a], f"{self._format_limit(a)} against {self._format_limit(b)}"
        has_step_limits = not np.isnan(self._steps[[a, b]]).any()
        max_steps = None
        if has_step_limits and self._steps[a] != self._steps[b]:
            max_steps = min(self._ranges["min_steps"][[a, b]])
        scope = "" if label == UNNAMED else f" on {label}"
        return (
            f"their timers differ{scope} ({limits}), and a longer one raises the score",
            max_steps,
        )

    def _format_limit(self, cell: int) -> str:
        min_s, max_s, min_steps, max_steps = self._ranges.row(cell)
        if min_s is None:
            min_s = max_s = self._seconds[cell]
        seconds = "" if np.isnan(min_s) else _format_range(min_s, max_s, "s", self._seconds[cell])
        if min_steps is not None:
            steps = _format_range(min_steps, max_steps, "steps", self._steps[cell])
            return f"{steps} ({seconds})" if seconds else steps
        return seconds or f"{self._seconds_per_item[cell]:.4g} s an item"


def _format_range(minimum: float, maximum: float, unit: str, mean: float) -> str:
    low, high, average = (f"{round(value, 2):,g}" for value in (minimum, maximum, mean))
    return f"{low} {unit}" if low == high else f"{low} to {high} {unit} averaging {average}"


def _find_constant(seconds: pl.Expr) -> pl.Expr:
    """Return the median of `seconds` if enough values agree, and null otherwise."""
    low, high = seconds.quantile(0.1, "lower"), seconds.quantile(0.9, "higher")
    is_constant = low >= high * (1 - _OBSERVED_TOLERANCE / 2)
    return pl.when((seconds.count() >= _MIN_TIMEOUT_COUNT) & is_constant).then(seconds.median())
