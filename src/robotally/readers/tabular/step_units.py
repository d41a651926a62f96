"""The units of a step table's clock and signals."""

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.batch import Signal
from robotally.episodes.columns import extract_unit, normalize_column_name
from robotally.episodes.fields import INDEX
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import validate_time_unit
from robotally.readers.parsing.headers import extract_time_unit
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.evidence import MAX_CONTROL_PERIOD_S, find_epoch_scale
from robotally.readers.tabular.step_segments import ROW_COUNT, get_min_name
from robotally.readers.tabular.table import TableLog, build_ambiguity_error
from robotally_client.units import parse_unit


def find_clock_scale(
    segments: pl.DataFrame, layout: Layout, options: SourceOptions, log: TableLog
) -> float | None:
    """Return the seconds per unit of the time column, or None if it only counts steps."""
    header, path = layout.fields["t"], layout.table.path
    if layout.sample.schema[header].is_temporal():
        return 1.0
    unit = validate_time_unit(options.units.get("t") or extract_time_unit(header), "t", path)
    if unit is not None:
        return SECONDS_PER_UNIT.get(unit, 1.0)
    start = pl.col(get_min_name("t")).min()
    episodes = segments.group_by(INDEX).agg(
        stride=(pl.col("t").max() - start) / (pl.col(ROW_COUNT).sum() - 1), start=start
    )
    medians = episodes.filter(pl.col("stride").is_finite()).select(pl.median("stride", "start"))
    stride, first_time = medians.fill_null(0).row(0)
    if stride >= 1 and (scale := find_epoch_scale(first_time)) != 1:
        return scale
    if stride == 1:
        message = (
            f"{header!r} increases by 1 in each row, so it is read as a step counter; "
            f"{format_options(units={'t': 's'})} makes it seconds."
        )
        log.add_note("time_read_as_steps", message, column=header)
        return None
    if stride > MAX_CONTROL_PERIOD_S:
        raise build_ambiguity_error(
            f"{header!r} increases by {stride:.4g} in each row, which is too slow for seconds.",
            [(f"{stride:.4g} {unit}", {"units": {"t": unit}}) for unit in ("ms", "us", "ns", "s")],
            "ambiguous_time_unit",
            path,
        )
    return 1.0


def find_signal_units(layout: Layout) -> dict[Signal, str]:
    """Return the units of signals that the headers state."""
    units: dict[Signal, str] = {}
    for signal, coordinates in layout.signals.items():
        suffixes = (
            extract_unit(c) or normalize_column_name(c).rpartition("_")[2] for c, _ in coordinates
        )
        stated = {unit for suffix in suffixes if (unit := parse_unit(signal, suffix))}
        if len(stated) > 1:
            cause = f"The columns of {signal} have different units."
            raise InputError(
                cause, "Convert them to one unit.", layout.table.path, code="mixed_units"
            )
        if stated:
            units[signal] = stated.pop()
    return units
