"""The columns of the episode list: recorded fields, metrics and event counts."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import polars as pl

from robotally.episodes.fields import FIELDS_BY_NAME, FILE, KEY, LABELS
from robotally.explorer.measurements import Measurements
from robotally.kinematics.events.detection import EVENT_METRICS
from robotally.kinematics.metrics import METRICS
from robotally.presenters.labels import format_heading

DETECTED_FAILURE = "detected:failure_mode"
IS_REVIEWED = "explorer:labelled"

_OMITTED_FIELDS = ("outcome_word", "rate_source", "initial_row")
_PRIMARY_FIELDS = ("episode", *LABELS, "outcome", "score", "failure_mode", "note", "items_moved")


class Column(NamedTuple):
    """One column. The list shows a `primary` column if its values differ between episodes."""

    name: str
    heading: str
    group: Literal["field", "metric", "event"]
    primary: bool


def build_columns(
    table: pl.DataFrame, measurements: Measurements
) -> tuple[pl.DataFrame, list[Column]]:
    """Return the episode `table` with a value for each column, and the columns in display order.

    A computed column has a prefix such as "metric:", so that it cannot replace a user's column.
    """
    table = table.with_columns(
        pl.lit(None, FIELDS_BY_NAME[name].dtype).alias(name)
        for name in _PRIMARY_FIELDS
        if name not in table.columns
    )
    columns = [Column(name, format_heading(name), "field", True) for name in _PRIMARY_FIELDS]
    columns.insert(-2, Column(DETECTED_FAILURE, "Detected failure", "event", True))
    computed = [*_iter_metrics(measurements), *_iter_event_counts(measurements)]
    columns += [column for column, _ in computed]
    listed = {*_OMITTED_FIELDS, *(column.name for column in columns)}
    others = [c for c in table if c.name[0] != "_" and c.name not in listed and c.count()]
    columns += [Column(c.name, format_heading(c.name), "field", False) for c in others]
    columns += [
        Column(FILE, "Source file", "field", False),
        Column(IS_REVIEWED, "Labelled here", "field", False),
    ]
    values = (series.alias(column.name) for column, series in computed)
    return table.with_columns(*map(_parse_numbers, others), *values), columns


def _iter_metrics(measurements: Measurements) -> Iterator[tuple[Column, pl.Series]]:
    if (motion := measurements.motion) is not None:
        for spec in motion.recorded_specs:
            name = spec.name if spec.name == "duration_s" else f"metric:{spec.name}"
            heading = _append_unit(spec.label, measurements.get_unit(spec))
            yield Column(name, heading, "metric", True), motion.table[spec.name]


def _iter_event_counts(measurements: Measurements) -> Iterator[tuple[Column, pl.Series]]:
    episodes = measurements.episodes
    for (kind,), events in sorted(episodes.events.partition_by("kind", as_dict=True).items()):
        counts = episodes.table.select(KEY).join(
            events.group_by(KEY).len(), on=KEY, how="left", maintain_order="left"
        )
        # An episode without any annotated event may not have been annotated.
        is_annotated = pl.col(KEY).is_in(episodes.events[KEY].implode())
        values = counts.select(pl.when(is_annotated).then(pl.col("len").fill_null(0))).to_series()
        yield Column(f"annotated:{kind}", f"Annotated {kind} events", "event", False), values
    if measurements.detection is not None:
        for values in measurements.detection.episodes.select(EVENT_METRICS):
            if values.count():
                spec = METRICS[values.name]
                heading = _append_unit(spec.label, spec.unit)
                yield Column(f"detected:{spec.name}", heading, "event", False), values


def _append_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def _parse_numbers(column: pl.Series) -> pl.Series:
    """Convert a user's own column of numbers, so that a range can filter it."""
    if column.name in FIELDS_BY_NAME or column.dtype != pl.String:
        return column
    numbers = column.cast(pl.Float64, strict=False)
    is_exact = (numbers.abs() < 2**53).sum() == column.count()
    return numbers if is_exact else column
