"""Diagnostics that several dataset formats share."""

from pathlib import Path
from typing import TYPE_CHECKING

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name, format_options

if TYPE_CHECKING:  # worker processes import this module, and must not import Polars
    from robotally.readers.options import SourceOptions


def has_outcome_option(options: SourceOptions) -> bool:
    """Return whether `options` supply the outcomes, or name their column."""
    return bool(options.labels or {"outcome", "success"} & {*options.set, *options.map})


def report_missing_outcomes(
    cause: str, options: SourceOptions, **values: object
) -> list[Diagnostic]:
    """Return a note that starts with `cause`, unless `options` supply the outcomes."""
    if has_outcome_option(options):
        return []
    message = (
        f"{cause} Supply outcomes with {format_option_name('labels')}, or with "
        f"{format_options(set={'outcome': 'success'})} for demonstrations."
    )
    return [Diagnostic("outcomes_not_recorded", message, values=values)]


def report_removed_idle_steps(directory: Path) -> list[Diagnostic]:
    """Detect OpenVLA's filtered conversions of LIBERO, which only their names identify."""
    name = directory.absolute().name
    message = f"The idle steps of {name} were removed, which shortens durations."
    return [Diagnostic("idle_steps_removed", message, file=directory)] if "no_noops" in name else []
