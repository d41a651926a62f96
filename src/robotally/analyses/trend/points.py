"""Group each series into points that all have the same classes."""

import numpy as np
import polars as pl

from robotally.analyses.trend.axis import X
from robotally.episodes.batch import Floats, Ints

POINT = "_point"  # the lowest X of the episode's point; null if the episode is not used

_MIN_RUNS_PER_LEVEL = 3  # on average; otherwise the axis is continuous, and is binned
_MAX_LEVEL_COUNT = 1000
_MAX_BIN_COUNT = 20
_MIN_BIN_SIZE = 5


def assign_points(table: pl.DataFrame, series: Ints, stratum: Ints) -> pl.Series:
    """Return the column `POINT`. `series` and `stratum` have an index for each row of `table`.

    A point is one value of the axis, restricted to the classes that every point has. If that would
    lose most episodes, or the axis is continuous, a point is a range of values with every class.
    """
    x, points = table[X].to_numpy(), np.full(table.height, np.nan)
    order = np.argsort(series, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        points[rows] = _assign_series_points(x[rows], stratum[rows])
    return pl.Series(POINT, points, nan_to_null=True)


def _assign_series_points(x: Floats, stratum: Ints) -> Floats:
    levels, level = np.unique(x, return_inverse=True)
    classes, stratum = np.unique(stratum, return_inverse=True)
    cells = np.unique(level * len(classes) + stratum)
    is_shared = (np.bincount(cells % len(classes)) == len(levels))[stratum]
    is_discrete = len(levels) <= min(len(x) / _MIN_RUNS_PER_LEVEL, _MAX_LEVEL_COUNT)
    points = np.where(is_shared, x, np.nan)
    if not is_discrete or is_shared.mean() < 0.5:
        starts = _find_bin_starts(level, stratum)
        if len(starts) > 1:
            points = levels[starts[np.searchsorted(starts, level, "right") - 1]]
    return points if len(levels) > 1 else np.full(len(x), np.nan)


def _find_bin_starts(level: Ints, stratum: Ints) -> Ints:
    """Return the first level of each of the shortest consecutive bins that have every class."""
    min_size = max(len(level) // _MAX_BIN_COUNT, _MIN_BIN_SIZE)
    order = np.argsort(level, kind="stable")
    level, stratum = level[order], stratum[order]
    class_count, start = stratum.max() + 1, 0
    starts: list[int] = []
    while True:
        first_rows = np.unique(stratum[start:], return_index=True)[1]
        if len(first_rows) < class_count or len(level) - start < min_size:
            return np.array(starts, np.int64)  # the remaining runs join the last bin
        starts.append(level[start])
        last_row = start + max(int(first_rows.max()), min_size - 1)
        start = int(np.searchsorted(level, level[last_row], "right"))
