"""Separate failed episodes from those that were still running when the recorder flushed them."""

from collections.abc import Collection, Sequence

from robotally.readers.formats._datasets.h5 import read_arrays
from robotally.readers.formats._datasets.h5_steps import EpisodeGroup

_END_FLAGS = ("terminated", "truncated", "fail")


def find_unended_rows(
    groups: Sequence[EpisodeGroup], candidate_rows: Sequence[int], arrays: Collection[str]
) -> list[int]:
    """Return the `candidate_rows` of `groups` that the environment did not end at any step."""
    if not candidate_rows or not {"terminated", "truncated"} <= set(arrays):
        return []
    rows = list(candidate_rows)
    for flag in (name for name in _END_FLAGS if name in arrays):
        values = read_arrays(groups[0].file, [f"{groups[row].name}/{flag}" for row in rows])
        rows = [row for row, flags in zip(rows, values, strict=True) if not flags.any()]
    return rows


def find_interrupted_rows(
    unended_rows: Sequence[int], step_counts: Sequence[int], environment_count: int
) -> set[int]:
    """Return the `unended_rows` that have no outcome. The others failed within a script's limit.

    `RecordEpisode` saves whatever each environment is doing on `reset` and on `close`. That is a
    failure if the evaluation script gave the episode its whole budget, and is an interruption if
    the episode began at an automatic reset. `step_counts` has the length of every episode.
    """
    last_flush = len(step_counts) - environment_count
    earlier_lengths = {step_counts[row] for row in unended_rows if row < last_flush}
    max_length, total = max(step_counts), sum(step_counts)
    # Parallel environments step together, so a budget of n steps records n steps in each.
    budget_total = max_length * environment_count
    if environment_count == 1 and len(step_counts) > 1:
        # Every earlier reset was the script's decision. A planner's budget varies by episode.
        is_last_complete = len(earlier_lengths) > 1 or step_counts[-1] in earlier_lengths
        return set() if is_last_complete else {last_flush} & set(unended_rows)
    is_budget = total == budget_total or (
        max_length in earlier_lengths and total % budget_total == 0
    )
    return {row for row in unended_rows if not (is_budget and step_counts[row] == max_length)}
