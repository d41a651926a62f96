"""Properties of a table's rows that hold if they are the steps of episodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.columns import find_column
from robotally.episodes.fields import FILE
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import (
    build_clock_expression,
    convert_to_text,
    is_scalar_column,
)
from robotally.readers.parsing.headers import extract_time_unit
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.tabular.columns import VECTOR_ELEMENT, Layout

MAX_CONTROL_PERIOD_S = 1.0  # no controller runs below 1 Hz
MIN_TIMESTAMP = 1e8  # a larger time counts from 1970


@dataclass(frozen=True)
class Progression:
    """How a counter or a clock advances within the groups of rows.

    Attributes:
        is_rising: In file order it strictly increases, except for restarts at its first value.
        is_distinct: No value occurs twice within a group.
        is_even: Its distinct values are equally spaced.
        stride: The median difference between its successive distinct values.
        starts_at_origin: Each group starts within two strides of zero.
        starts_at_zero: Each group starts at exactly zero, which no duration is.
        is_timestamp: It is a date, a time of day, or counts from 1970.
    """

    is_rising: bool
    is_distinct: bool
    is_even: bool
    stride: float
    starts_at_origin: bool
    starts_at_zero: bool
    is_timestamp: bool


class Evidence:
    """The rows `rows` of a table, grouped by the episode that each would belong to as a step."""

    def __init__(self, layout: Layout, rows: pl.DataFrame, options: SourceOptions) -> None:
        self.layout, self.rows, self.options = layout, rows, options
        keys = [*layout.key_headers, *{FILE} & {*rows.columns}]
        hashes = rows.select(keys).hash_rows().to_numpy() if keys else np.zeros(rows.height)
        self.groups: Ints = np.unique(hashes, return_inverse=True)[1]
        self.group_sizes = np.bincount(self.groups)
        self.has_repeats = len(self.group_sizes) < rows.height
        self.block_count = int(np.count_nonzero(np.diff(self.groups))) + 1
        self.is_contiguous = self.block_count == len(self.group_sizes)
        self.file_order = np.argsort(self.groups, kind="stable")
        # For each pair of neighbours in `file_order` or `step_order`: whether one group has both.
        self.is_same_group: Bools = np.diff(self.groups[self.file_order]) == 0

    def read_numbers(self, header: str) -> Floats:
        """Return the column `header` as numbers, with NaN for any other cell."""
        values = self.rows.select(build_clock_expression(header, self.rows[header])).to_series()
        numbers = values.to_numpy().astype(np.float64)
        return np.where(np.abs(numbers) < 1e100, numbers, np.nan)

    def read_flags(self, header: str) -> Floats:
        """Return 1 for each success in the column `header`, 0 for another outcome, else NaN."""
        words = convert_to_text(self.rows[header])
        outcomes = {word: parse_outcome(word) for word in words.drop_nulls().unique()}
        if None in outcomes.values():
            outcomes = {word: parse_outcome(word, self.options.success_means) for word in outcomes}
        flags = {w: float(o == "success") for w, o in outcomes.items() if o != "unlabelled"}
        return words.replace_strict(flags, default=None, return_dtype=pl.Float64).to_numpy()

    @cached_property
    def counter(self) -> Progression | None:
        """The progression of the step column."""
        return self.measure_progression(self.layout.fields.get("step"), 1.0)

    @cached_property
    def clock(self) -> Progression | None:
        """The progression of the time column, in seconds where its unit is known."""
        header = self.layout.fields.get("t")
        unit = self.options.units.get("t") or extract_time_unit(header or "t")
        return self.measure_progression(header, SECONDS_PER_UNIT.get(unit or ""))

    @cached_property
    def has_unit_counter(self) -> bool:
        """Whether the step column counts in ones."""
        counter = self.counter
        return (
            counter is not None and counter.stride == 1 and (counter.is_rising or counter.is_even)
        )

    @cached_property
    def has_unknown_counter(self) -> bool:
        """Whether an unassigned column counts the rows of each group in ones."""
        headers = [header for header, width in self.layout.widths.items() if width is None]
        progressions = (self.measure_progression(header, 1.0) for header in headers[:20])
        return any(p and p.is_rising and p.is_even and p.stride == 1 for p in progressions)

    @cached_property
    def has_clock(self) -> bool:
        """Whether the time column advances as a controller's clock does."""
        clock, has_id = self.clock, bool(self.layout.id_headers)
        if clock is None:
            return False
        is_fast = clock.stride < MAX_CONTROL_PERIOD_S
        if clock.starts_at_origin and (
            self.is_continuous or (clock.is_even and self.layout.has_signal)
        ):
            return True
        if clock.starts_at_origin and (clock.is_even or clock.is_rising or has_id):
            return is_fast
        if self.is_continuous:
            return is_fast and (clock.is_rising or clock.is_even or clock.is_timestamp or has_id)
        # Sorted durations rise too, but they start neither at zero nor at a date.
        is_anchored = clock.is_timestamp or clock.is_even or (has_id and self.is_contiguous)
        return is_fast and (clock.is_rising or (has_id and clock.is_timestamp)) and is_anchored

    @property
    def has_origin_clock(self) -> bool:
        """Whether it has a clock that starts at zero in each group."""
        return self.has_clock and self.clock is not None and self.clock.starts_at_origin

    @cached_property
    def step_order(self) -> Ints:
        """The row indices by group, and then by the counter or the clock."""
        for name, progression in (("step", self.counter), ("t", self.clock)):
            if progression is not None and progression.is_distinct:
                return np.lexsort((self.read_numbers(self.layout.fields[name]), self.groups))
        return self.file_order

    @cached_property
    def flags(self) -> Floats:
        """The success flags in file order; NaN where the table records none."""
        fields = self.layout.fields
        header = fields.get("success") or fields.get("outcome")
        return np.full(self.rows.height, np.nan) if header is None else self.read_flags(header)

    @cached_property
    def flag_changes(self) -> Floats:
        """The differences between successive success flags within each group."""
        order = self.step_order[~np.isnan(self.flags[self.step_order])]
        changes: Floats = np.diff(self.flags[order])[np.diff(self.groups[order]) == 0]
        return changes

    @cached_property
    def starts_successful(self) -> Bools:
        """For each group, whether its first row is a success."""
        return np.asarray(self.flags[self.step_order][np.r_[True, ~self.is_same_group]] == 1)

    @property
    def is_latched(self) -> bool:
        """Whether no group has a failure after a success."""
        return bool((self.flag_changes >= 0).all())

    @property
    def is_descending(self) -> bool:
        """Whether no group has a success after a failure, as with the stages of a task."""
        return bool((self.flag_changes <= 0).all())

    @property
    def starts_unsolved(self) -> bool:
        """Whether every group starts without success, and keeps a success once it has one."""
        return self.layout.has_result and self.is_latched and not self.starts_successful.any()

    @cached_property
    def loses_initial_success(self) -> bool:
        """Whether a group starts with a success and also has a failure."""
        has_failure = np.bincount(self.groups, self.flags == 0) > 0
        return bool((self.starts_successful & has_failure).any())

    @cached_property
    def positions(self) -> Floats | None:
        """The position of each row, with shape (rows, k); None if the table has no signal."""
        layout = self.layout
        coordinates = layout.signals.get("ee") or layout.signals.get("joints") or []
        headers = list(dict.fromkeys(coordinate.column for coordinate in coordinates))
        headers = headers or [header for header, width in layout.widths.items() if width][:1]
        columns = [self._read_coordinates(header) for header in headers]
        return np.column_stack(columns) if columns else None

    @cached_property
    def squared_displacements(self) -> Floats:
        """The squared distance between neighbours in `step_order`; NaN across groups."""
        if self.positions is None:
            return np.full(len(self.is_same_group), np.nan)
        squares = (np.diff(self.positions[self.step_order], axis=0) ** 2).sum(axis=1)
        return np.where(self.is_same_group, squares, np.nan)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether positions move, and are on average nearer their predecessor than their mean.

        Independent positions are twice as far, in squared distance, from each other as from it.
        """
        squares = self.squared_displacements[~np.isnan(self.squared_displacements)]
        if self.positions is None or not len(squares):
            return False
        complete = self.positions[~np.isnan(self.positions).any(axis=1)]
        return bool(0 < squares.mean() < complete.var(axis=0).sum())

    @cached_property
    def ends_with_done(self) -> bool:
        """Whether a `done` column is set on the last row of each group, and on no other."""
        header = find_column("done", self.rows.columns)
        if header is None or not is_scalar_column(self.rows[header]):
            return False
        is_done = self.read_flags(header)[self.step_order] == 1
        return bool((is_done == np.r_[~self.is_same_group, True]).all())

    def varies_within_group(self, field: str) -> bool:
        """Return whether `field` changes within a group, other than by counting up."""
        if field not in self.layout.fields:
            return False
        values = self.read_numbers(self.layout.fields[field])[self.step_order]
        changes = np.diff(values)[self.is_same_group]
        changes = changes[~np.isnan(changes)]
        return bool(changes.any() and not (changes == 1).all())

    def measure_progression(self, header: str | None, scale: float | None) -> Progression | None:
        """Return how the column `header` advances, or None if it never does within a group."""
        if header is None:
            return None
        values = self.read_numbers(header)
        order = self.file_order[~np.isnan(values[self.file_order])]
        groups, in_file = self.groups[order], values[order]
        is_same = np.diff(groups) == 0
        ordered = in_file[np.lexsort((in_file, groups))]
        gaps = np.diff(ordered)[is_same]
        strides = gaps[gaps > 0]
        if not len(strides):
            return None
        is_first = np.r_[True, ~is_same]
        starts = ordered[is_first]
        is_restart = in_file[1:] == starts[np.cumsum(is_first) - 1][1:]
        changes, stride = np.diff(in_file), float(np.median(strides))
        column = self.rows[header]
        is_date = column.dtype == pl.String and bool(column.str.contains(r":\d\d:").any())
        return Progression(
            is_rising=bool(((changes > 0) | ((changes < 0) & is_restart) | ~is_same).all()),
            is_distinct=len(strides) == len(gaps),
            is_even=bool(np.allclose(strides, stride, rtol=1e-3)),
            stride=stride * (scale or find_epoch_scale(float(starts.min()))),
            starts_at_origin=bool((np.abs(starts) <= 2 * stride).all()),
            starts_at_zero=not starts.any(),
            is_timestamp=is_date or column.dtype.is_temporal() or starts.min() > MIN_TIMESTAMP,
        )

    def _read_coordinates(self, header: str) -> Floats:
        column, width = self.rows[header], self.layout.widths[header]
        if width is None:
            return self.read_numbers(header)
        if column.dtype == pl.String:
            column = column.str.extract_all(VECTOR_ELEMENT)
        vectors = column.cast(pl.List(pl.Float64), strict=False)
        elements = [vectors.list.get(index, null_on_oob=True) for index in range(min(width, 16))]
        values: Floats = np.column_stack([element.to_numpy() for element in elements])
        return np.where(np.abs(values) < 1e100, values, np.nan)


def find_epoch_scale(timestamp: float) -> float:
    """Return the seconds per unit of a `timestamp` in ms, µs or ns since 1970, and otherwise 1."""
    scales = (scale for scale in (1e-9, 1e-6, 1e-3) if 1 < timestamp * scale / MIN_TIMESTAMP < 100)
    return next(scales, 1.0)
