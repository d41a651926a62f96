"""Which episodes each analysis of a report gets, when sources or suites record different fields."""

import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_LABELLED, SOURCE

_NO_ITEMS = ExclusionReason("no_item_counts", "of sources or suites that count no items")
_NO_DURATIONS = ExclusionReason("no_durations", "of sources or suites with no durations")
_NO_TRAJECTORIES = ExclusionReason("no_trajectories", "of sources with no trajectories")
_REFERENCE = ExclusionReason("reference_policy", "of the reference")


def select_with_item_counts(episodes: Episodes) -> Episodes:
    """Keep the suites that count items. A blank count in one is kept, so that it is refused."""
    has_count = pl.col("items_total").is_not_null() | pl.col("items_moved").is_not_null()
    return _select_suites(episodes, has_count, _NO_ITEMS)


def select_with_durations(episodes: Episodes) -> Episodes:
    """Keep the timed suites. Runs with item events are never mixed with single-goal episodes."""
    if episodes.events.height:
        return select_with_item_counts(episodes)
    clocked = [index for index, source in enumerate(episodes.sources) if source.has_clock]
    has_duration = pl.any_horizontal(pl.col("duration_s", "rate_hz").is_not_null())
    return _select_suites(episodes, has_duration | pl.col(SOURCE).is_in(clocked), _NO_DURATIONS)


def select_with_trajectories(episodes: Episodes) -> Episodes:
    """Keep the sources that record any signal."""
    indices = [index for index, source in enumerate(episodes.sources) if source.signals]
    return _select_suites(episodes, pl.col(SOURCE).is_in(indices), _NO_TRAJECTORIES)


def exclude_reference(episodes: Episodes, reference: str | None) -> Episodes:
    """Exclude `reference` if two policies remain, so that it costs their tests no power."""
    entrant_count = episodes.table.filter(IS_LABELLED).select("policy", "serving").n_unique()
    if reference is None or entrant_count < 3:
        return episodes
    return episodes.filter_rows(pl.col("policy").ne(reference), _REFERENCE)


def _select_suites(episodes: Episodes, is_recorded: pl.Expr, reason: ExclusionReason) -> Episodes:
    selected = episodes.filter_rows(is_recorded.any().over(SOURCE, "suite"), reason)
    return selected if len(selected) else episodes
