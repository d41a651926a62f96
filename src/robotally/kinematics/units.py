"""The units of metrics, and whether episodes from several files have the same unit."""

from collections.abc import Sequence

import polars as pl

from robotally.core.options import Placeholder, format_options
from robotally.episodes.batch import Signal
from robotally.episodes.fields import FILE, SOURCE
from robotally.episodes.source import Source
from robotally.episodes.trajectories.signals import list_recorded_forms
from robotally.kinematics.columns import get_magnitude_column
from robotally.kinematics.metrics import METRICS
from robotally.kinematics.spec import MetricSpec

UNKNOWN_UNIT = "units"
_MAX_MAGNITUDE_RATIO = 8.0  # centimetres are 100 times metres, and degrees 57 times radians
_ANGLE_UNITS = frozenset(["rad", "deg"])


def find_unit_conflict(
    table: pl.DataFrame, sources: Sequence[Source], metric: str | MetricSpec
) -> str | None:
    """Return why the episodes of a measured `table` are not comparable on `metric`, or None.

    Declared units are comparable. Unknown units are comparable within one file, and between files
    that have the same columns and values of similar magnitude.
    """
    spec = METRICS[metric] if isinstance(metric, str) else metric
    conflicts = (_find_signal_conflict(table, sources, signal) for signal in spec.signals)
    return next(filter(None, conflicts), None)


def get_metric_unit(table: pl.DataFrame, sources: Sequence[Source], spec: MetricSpec) -> str:
    """Return the unit of a metric in a measured `table`; `UNKNOWN_UNIT` replaces an unknown one."""
    base_unit, separator, denominator = spec.unit.partition("/")
    if base_unit not in ("m", "rad") or len(spec.signals) != 1:
        return spec.unit
    indices = table.drop_nulls(spec.name)[SOURCE].unique()
    units = {_get_signal_unit(sources[index], spec.signals[0]) for index in indices}
    base_unit = UNKNOWN_UNIT if None in units else "rad" if units & _ANGLE_UNITS else "m"
    return base_unit + separator + denominator


def _get_signal_unit(source: Source, signal: Signal) -> str | None:
    names = list_recorded_forms([signal])
    return next((unit for name, unit in source.units.items() if name in names), None)


def _find_signal_conflict(
    table: pl.DataFrame, sources: Sequence[Source], signal: Signal
) -> str | None:
    column = get_magnitude_column(signal)
    if column not in table.columns or table[FILE].n_unique() == 1:
        return None
    files = table.drop_nulls(column).group_by(SOURCE, FILE).agg(pl.col(column).median())
    used_sources = [sources[index] for index in files[SOURCE].unique()]
    units = [_get_signal_unit(source, signal) for source in used_sources]
    if None not in units:
        if len({unit in _ANGLE_UNITS for unit in units}) > 1:
            return "one source gives the gripper as an angle and another as a length."
        return None
    option = format_options(units={signal: Placeholder("UNIT")})
    remedy = f"Declare it for each source in a robotally.toml, or for all with {option}."
    layouts = {
        (unit, *map(source.columns.get, list_recorded_forms([signal])))
        for source, unit in zip(used_sources, units, strict=True)
    }
    if len(layouts) > 1:
        return f"the unit of {signal} is unknown in a source that differs from the others. {remedy}"
    magnitudes = files[column].filter(files[column] > 0).to_numpy()
    ratio = magnitudes.max() / magnitudes.min() if len(magnitudes) else 1
    if signal != "gripper" and ratio > _MAX_MAGNITUDE_RATIO:
        return (
            f"{signal} is {ratio:.0f} times larger in one file than in another, and its unit "
            f"is unknown. {remedy}"
        )
    return None
