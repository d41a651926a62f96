"""Apply the options `rate` and `units`.

They apply to the sources that lack a rate or a unit. They override what the files state only if
no source lacks one.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_list
from robotally.episodes.fields import RATE_SOURCE_OPTION
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally_client.units import validate_units


def apply_units(inputs: Sequence[tuple[Source, SourceOptions]]) -> list[Source]:
    """Return the sources with their units set. Those that share an options object are a group."""
    missing = {(id(o), name) for s, o in inputs for name in s.signals if name not in s.units}
    sources = []
    for source, options in inputs:
        retained = {n: unit for n, unit in source.units.items() if (id(options), n) in missing}
        units = {**source.units, **validate_units(options.units), **retained}
        sources.append(replace(source, units=units))
    return sources


def needs_rate(source: Source) -> bool:
    """Return whether `source` counts steps, and has neither a clock nor a rate."""
    table = source.episodes
    has_rate = "rate_hz" in table.columns and not table["rate_hz"].null_count()
    counts_steps = bool(source.signals) or (
        "steps" in table.columns and "duration_s" not in table.columns
    )
    return counts_steps and not source.has_clock and not has_rate


def apply_rate(
    table: pl.DataFrame, source: Source, rate: float | None, any_needs_rate: bool
) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Set `rate_hz` and `rate_source` in `table`, and report any replaced rates."""
    if "rate_hz" in table.columns and "rate_source" not in table.columns:
        table = table.with_columns(rate_source=pl.lit("the file's rate"))
    if rate is None or (source.has_clock and any_needs_rate):
        return table, []
    declared = {"rate_hz": pl.lit(float(rate)), "rate_source": pl.lit(RATE_SOURCE_OPTION)}
    if "rate_hz" not in table.columns:
        return table.with_columns(**declared), []
    if any_needs_rate:
        is_missing = pl.col("rate_hz").is_null()
        columns = {n: pl.when(is_missing).then(value).otherwise(n) for n, value in declared.items()}
        return table.with_columns(**columns), []
    replaced = [value for value in table["rate_hz"].drop_nulls().unique().sort() if value != rate]
    diagnostic = Diagnostic(
        "rate_overridden",
        f"The given rate of {rate:g} Hz replaces the stated "
        f"{format_list(f'{value:g}' for value in replaced)} Hz.",
        values={"rate": rate, "stated_rates": replaced},
    )
    return table.with_columns(**declared), [diagnostic] if replaced else []
