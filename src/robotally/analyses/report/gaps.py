"""Gaps in the data for which a report omits an analysis, where the analysis itself would refuse."""

from collections.abc import Sequence

import polars as pl

from robotally.analyses.compare.options import MAX_POLICY_COUNT
from robotally.analyses.grouping import add_group_keys, get_field_name
from robotally.analyses.requirements import MissingInput
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, FILE, IS_LABELLED, IS_SUCCESS, SOURCE
from robotally.episodes.labels import normalize_label_column


def find_missing_rivals(episodes: Episodes, by: str | Sequence[str]) -> MissingInput | None:
    """Check that some group of `by` has two labelled policies, and that there are not too many."""
    episodes, keys = add_group_keys(episodes, by, "policy", "serving")
    entrants = episodes.table.filter(IS_LABELLED).select(*keys, "policy", "serving").unique()
    if entrants.select("policy", "serving").n_unique() > MAX_POLICY_COUNT:
        option = format_options(where={"policy": [Placeholder("A"), Placeholder("B")]})
        return MissingInput("fewer_policies", f"at most {MAX_POLICY_COUNT:,} policies: {option}")
    if entrants.height < 2:
        return MissingInput("second_policy", "a second policy with outcomes")
    if keys and entrants.select(keys).n_unique() == entrants.height:
        fields = format_list(map(get_field_name, keys))
        return MissingInput("second_policy", f"two policies with the same {fields}")
    return None


def find_untimed_files(episodes: Episodes) -> MissingInput | None:
    """Find files with no duration at all. A single blank is left for the analysis to refuse."""
    files = _mark_untimed(episodes).filter(pl.col("_untimed").all().over(FILE))[FILE]
    if files.is_empty():
        return None
    return MissingInput("durations", f"durations in {format_list(files.unique().sort(), 3)}")


def find_untimed_successes(
    episodes: Episodes, motion_rows: pl.DataFrame | None
) -> MissingInput | None:
    """Find successes with no duration, which is common in a sheet and is no error.

    `motion_rows` is the `episodes` table of `motion`, which has the durations of trajectories.
    """
    if episodes.events.height:
        return find_untimed_files(episodes)
    if episodes.table.filter(IS_LABELLED).is_empty():
        return MissingInput("durations", "outcomes and durations of the same episodes")
    blank_count = _mark_untimed(episodes).filter(IS_SUCCESS, "_untimed").height
    if motion_rows is not None and "duration_s" in motion_rows:
        blank_count += motion_rows.filter(IS_SUCCESS)["duration_s"].null_count()
    if not blank_count:
        return None
    blanks = format_count(blank_count, "episode")
    return MissingInput("durations", f"the duration of every success; it is blank in {blanks}")


def find_missing_baseline_pairs(episodes: Episodes) -> MissingInput | None:
    """Check that some policy ran a task both in the baseline and under a perturbation."""
    task_keys = ("policy", "suite", "task")
    cells = episodes.table.filter(IS_LABELLED).select(*task_keys, "condition").unique()
    is_baseline = normalize_label_column(pl.col("condition")) == BASELINE
    if cells.select((is_baseline.any() & ~is_baseline.all()).over(task_keys).any()).item():
        return None
    description = "a policy that ran one task both in the baseline and under a perturbation"
    return MissingInput("perturbations", description)


def _mark_untimed(episodes: Episodes) -> pl.DataFrame:
    """Add `_untimed`: the episode has no duration, and no trajectory that could give one."""
    no_signals = [index for index, source in enumerate(episodes.sources) if not source.signals]
    duration = pl.coalesce("duration_s", pl.col("steps") / pl.col("rate_hz"))
    is_untimed = duration.is_null() & pl.col(SOURCE).is_in(no_signals)
    return episodes.table.with_columns(_untimed=is_untimed)
