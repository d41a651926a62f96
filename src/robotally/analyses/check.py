"""What was read, what looks wrong, and which analyses can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, group_rows
from robotally.analyses.requirements import (
    Analysis,
    MissingInput,
    find_missing_input,
    require_outcomes,
    require_trajectories,
    require_trajectories_or_durations,
)
from robotally.analyses.validation import find_mixed_step_limits, list_recorded_fields
from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FIELDS, FILE, IS_LABELLED, IS_SUCCESS
from robotally.kinematics.measure import measure_episodes
from robotally.kinematics.metrics import METRICS, PUBLISHED_METRICS

_MAX_OUTCOME_WORD_COUNT = 8
_INVALID_TRAJECTORIES = MissingInput("valid_trajectories", "valid trajectories: see the notes")


class TrajectoryCheck(NamedTuple):
    """The outcome of reading all trajectories."""

    method: Mapping[str, Any] = {}
    diagnostics: Sequence[Diagnostic] = ()
    error: InputError | None = None


@dataclass(frozen=True, kw_only=True)
class CheckEstimate(Estimate):
    """A description of the input."""

    sources: ResultTable
    columns: ResultTable
    policies: ResultTable
    analyses: ResultTable
    unused: ResultTable  # each file, worksheet, column and row that was not used
    trajectory_check: TrajectoryCheck
    mixed_step_limits: Sequence[int]
    outcome_candidates: Mapping[str, Sequence[str]]  # columns that may be the outcome: their words
    has_directory_grid: bool  # policy names consist of two directory levels that form a grid
    lacks_control_rate: bool  # some signals have neither a clock nor a rate


def estimate_check(
    episodes: Episodes, analyses: Mapping[str, Analysis], *, by: str | Sequence[str] = ()
) -> CheckEstimate:
    """Describe `episodes`, and test the requirements of those of `analyses` that have any."""
    trajectory_check = _check_trajectories(episodes)
    readiness = []
    for name, analysis in analyses.items():
        missing = find_missing_input(episodes, analysis.requirements)
        measures_motion = {require_trajectories, require_trajectories_or_durations}
        if trajectory_check.error and measures_motion.intersection(analysis.requirements):
            missing = missing or _INVALID_TRAJECTORIES
        if analysis.requirements:
            readiness.append((name, missing is None, missing.description if missing else None))
    sources = episodes.sources
    source_rows = [(str(s.path), s.format, len(s.files) or 1, s.episodes.height) for s in sources]
    column_rows = [(str(s.path), *entry) for s in sources for entry in s.columns.items()]
    missing_motion = require_trajectories(episodes)
    return CheckEstimate(
        episodes=episodes,
        sources=_build_table(source_rows, ["path"], path=str, format=str, files=int, episodes=int),
        columns=_build_table(column_rows, ["path", "field"], path=str, field=str, read_from=str),
        policies=_count_episodes(episodes, by),
        analyses=_build_table(readiness, ["analysis"], analysis=str, ready=bool, lacks=str),
        unused=_list_unused_parts(episodes),
        trajectory_check=trajectory_check,
        mixed_step_limits=find_mixed_step_limits(episodes.table),
        outcome_candidates=_find_outcome_candidates(episodes) if require_outcomes(episodes) else {},
        has_directory_grid=_has_directory_grid(episodes),
        lacks_control_rate=missing_motion is not None and missing_motion.code == "control_rate",
    )


def _build_table(rows: Sequence[Any], keys: Sequence[str], **schema: type) -> ResultTable:
    return ResultTable(pl.DataFrame(rows, schema, orient="row"), keys)


def _list_unused_parts(episodes: Episodes) -> ResultTable:
    rows = [
        (part.file, part.worksheet or None, part.kind, name, part.code, part.reason)
        for part in episodes.account.unused
        for name in part.names or [None]
    ]
    keys = ["path", "worksheet", "kind", "name"]
    return _build_table(rows, keys, **dict.fromkeys([*keys, "code", "reason"], str))


def _check_trajectories(episodes: Episodes) -> TrajectoryCheck:
    if not any(source.signals for source in episodes.sources):
        return TrajectoryCheck()
    has_time = require_trajectories(episodes) is None
    metrics = [name for name in PUBLISHED_METRICS if has_time or not METRICS[name].needs_clock]
    try:
        measured = measure_episodes(episodes, metrics)
    except InputError as error:
        return TrajectoryCheck(error=error)
    return TrajectoryCheck(measured.method, measured.diagnostics)


def _count_episodes(episodes: Episodes, by: str | Sequence[str]) -> ResultTable:
    episodes, by_keys = add_group_keys(episodes, by, "policy")
    keys = ["policy", *by_keys]
    groups, group_index = group_rows(episodes.table, keys)
    counts = episodes.table.group_by(pl.Series("_group", group_index)).agg(
        episodes=pl.len(),
        labelled=IS_LABELLED.sum(),
        successes=IS_SUCCESS.sum(),
        tasks=pl.struct("suite", "task").n_unique(),
        conditions=pl.col("condition").n_unique(),
    )
    return ResultTable(groups.hstack(counts.sort("_group").drop("_group").cast(pl.Int64)), keys)


def _find_outcome_candidates(episodes: Episodes) -> dict[str, list[str]]:
    """Find the unrecognized columns with a few distinct values, none of them a number over 1."""
    candidates = {}
    for name in list_recorded_fields(episodes.table):
        words = episodes.table[name].drop_nulls().unique().cast(pl.String).sort()
        has_large_number = words.str.contains(r"^(?:[2-9]|\d\d+)(?:\.\d+)?$").any()
        if (
            name not in FIELDS
            and 1 < len(words) <= _MAX_OUTCOME_WORD_COUNT
            and not has_large_number
        ):
            candidates[name] = words.to_list()
    return candidates


def _has_directory_grid(episodes: Episodes) -> bool:
    """Policies named "act/clean" and "pi0/clean" come from directories that hold two labels."""
    names = {tuple(name.split("/")) for name in episodes.table["policy"].unique()}
    files = episodes.table[FILE].unique()
    if len(names) < 4 or names != {Path(file).absolute().parent.parts[-2:] for file in files}:
        return False
    first_level, second_level = map(set, zip(*names, strict=True))
    return len(first_level) * len(second_level) == len(names)
