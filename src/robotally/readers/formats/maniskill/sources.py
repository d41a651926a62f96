"""Read the episodes, the control rate and the outcomes of a recording."""

import math
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.batch import Floats
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.diagnostics import report_missing_outcomes
from robotally.readers.formats._datasets.h5 import open_hdf5, read_arrays
from robotally.readers.formats._datasets.h5_steps import EpisodeGroup, iter_hdf5_batches
from robotally.readers.formats._datasets.selection import select_signals
from robotally.readers.formats.maniskill.endings import find_interrupted_rows, find_unended_rows
from robotally.readers.formats.maniskill.signals import infer_signals
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import RESTORE_REMEDY, Count, load_json
from robotally_client.units import SI_UNITS

_INTERRUPTED = ExclusionReason("unfinished", "unfinished")
_DEFAULT_RATE_HZ = 20.0
# The built-in tasks of ManiSkill 3.0 that override the default.
_TASK_RATES_HZ = {
    r"MS-Hopper.*": 25.0,
    r"MS-(Humanoid|Ant).*": 40.0,
    r"(PutCarrotOnPlate|PutEggplantInBasket|PutSpoonOnTableCloth|StackGreenCube).*Scene-v1": 5.0,
}


class _Environment(msgspec.Struct):
    env_id: str
    env_kwargs: dict[str, Any] = {}
    max_episode_steps: Count | None = None


class _Episode(msgspec.Struct):
    episode_id: int
    elapsed_steps: Count
    success: bool | None = None
    control_mode: str | None = None
    reset_kwargs: dict[str, Any] | None = None


class _Index(msgspec.Struct):
    env_info: _Environment
    episodes: list[_Episode]


def build_source(index_path: Path, options: SourceOptions) -> Source:
    """Read the recording whose JSON index is `index_path`."""
    index, path = load_json(index_path, _Index), index_path.with_suffix(".h5")
    if not index.episodes:
        cause = "The ManiSkill recording has no episodes."
        raise InputError(cause, file=index_path, code="no_episodes")
    if not path.exists():
        cause = f"The file is missing, and {index_path.name} requires it."
        raise InputError(cause, RESTORE_REMEDY, path, code="missing_file")
    groups = [EpisodeGroup(path, f"traj_{e.episode_id}", e.elapsed_steps) for e in index.episodes]
    with open_hdf5(path) as file:
        stored, listed = set(file.list_children("/")), {group.name for group in groups}
        if missing := sorted(listed - stored):
            cause = f"The file lacks {format_list(missing)}, which {index_path.name} lists."
            values = {"groups": missing}
            raise InputError(cause, RESTORE_REMEDY, path, code="missing_episodes", values=values)
        widths = file.read_widths(groups[0].name)
    unended_rows, interrupted_rows = _classify_endings(index, groups, widths)
    entries = [entry for row, entry in enumerate(index.episodes) if row not in interrupted_rows]
    groups = [group for row, group in enumerate(groups) if row not in interrupted_rows]
    flags = read_arrays(path, [f"{g.name}/success" for g in groups]) if "success" in widths else []
    rate_hz, rate_source = _resolve_rate(index.env_info)
    episodes = pl.DataFrame(
        {
            "episode": [str(episode.episode_id) for episode in entries],
            "success": pl.Series([episode.success for episode in entries], dtype=pl.Boolean),
            "success_once": pl.Series([bool(f.any()) for f in flags] or [None] * len(groups)),
            "steps": [episode.elapsed_steps for episode in entries],
            "start": pl.Series(map(_get_reset_seed, entries), dtype=pl.String),
            "control_mode": pl.Series([e.control_mode for e in entries], dtype=pl.String),
        }
    )
    unlisted = ExclusionReason("not_in_index", f"not listed in {index_path.name}")
    excluded = {unlisted: len(stored - listed), _INTERRUPTED: len(interrupted_rows)}
    source = Source(
        path,
        "ManiSkill recording",
        episodes.with_columns(
            outcome=pl.col("success").cast(pl.String),
            task=pl.lit(index.env_info.env_id),
            step_limit=pl.lit(index.env_info.max_episode_steps, pl.Int64),
            rate_hz=pl.lit(rate_hz),
            rate_source=pl.lit(rate_source),
            initial_row=pl.lit(True),
        ).drop("success"),
        columns={"outcome": "success"},
        excluded={reason: count for reason, count in excluded.items() if count},
        diagnostics=[
            *_report_success_rule(episodes, flags, options),
            *_report_endings(len(unended_rows) - len(interrupted_rows), len(interrupted_rows)),
        ],
        files=[path, index_path],
    )
    robot = str(index.env_info.env_kwargs.get("robot_uids"))
    infer = partial(infer_signals, widths, robot, options.arm, path)
    selection = select_signals(widths, options, path, infer)
    return selection.attach_to(source, partial(iter_hdf5_batches, groups, widths), SI_UNITS)


def _classify_endings(
    index: _Index, groups: Sequence[EpisodeGroup], arrays: Collection[str]
) -> tuple[list[int], set[int]]:
    """Return the rows of the failures that the environment did not end, and those interrupted."""
    limit = index.env_info.max_episode_steps or math.inf
    candidate_rows = [
        row
        for row, episode in enumerate(index.episodes)
        if episode.success is False and 0 < episode.elapsed_steps < limit
    ]
    if not (unended_rows := find_unended_rows(groups, candidate_rows, arrays)):
        return [], set()
    count = index.env_info.env_kwargs.get("num_envs")
    environment_count = count if isinstance(count, int) and count > 0 else 1
    step_counts = [group.step_count for group in groups]
    return unended_rows, find_interrupted_rows(unended_rows, step_counts, environment_count)


def _report_endings(stopped_count: int, interrupted_count: int) -> list[Diagnostic]:
    diagnostics = []
    if stopped_count:
        message = (
            f"The script ended {format_count(stopped_count, 'ManiSkill episode')} before the step "
            "limit, without success. Each counts as a failure."
        )
        diagnostics.append(
            Diagnostic("stopped_by_script", message, values={"count": stopped_count})
        )
    if interrupted_count:
        message = (
            f"Excluded: {format_count(interrupted_count, 'ManiSkill episode')} that a reset or "
            "close interrupted. Long episodes are interrupted more often, so the remaining ones "
            "can overstate the success rate."
        )
        values = {"count": interrupted_count}
        diagnostics.append(
            Diagnostic("interrupted_episodes", message, severity="warning", values=values)
        )
    return diagnostics


def _get_reset_seed(episode: _Episode) -> str | None:
    """`episode_seed` is not used: it repeats across initial states if `reset` had no seed."""
    seed = (episode.reset_kwargs or {}).get("seed")
    return None if seed is None else str(seed).strip("[]")


def _resolve_rate(environment: _Environment) -> tuple[float, str]:
    """Return the control rate in Hz, and its `rate_source`."""
    match environment.env_kwargs:
        case {"sim_config": {"control_freq": int(rate) | float(rate)}}:
            return float(rate), "the recording's sim_config"
        # The keys of the 3.0 betas and of ManiSkill 2.
        case {"sim_cfg": {"control_freq": int(rate) | float(rate)}} | {
            "control_freq": int(rate) | float(rate)
        }:
            return float(rate), "the recording's control_freq"
    for pattern, task_rate in _TASK_RATES_HZ.items():
        if re.fullmatch(pattern, environment.env_id):
            return task_rate, "ManiSkill's setting for this task"
    return _DEFAULT_RATE_HZ, "ManiSkill's default (the file has no rate)"


def _report_success_rule(
    episodes: pl.DataFrame, flags: Sequence[Floats], options: SourceOptions
) -> list[Diagnostic]:
    if not episodes["success"].count():
        return report_missing_outcomes("This ManiSkill task records no success flag.", options)
    message = "ManiSkill's success is the flag of an episode's last step."
    diagnostics = [Diagnostic("success_at_last_step", message)]
    if count := int((episodes["success_once"].cast(pl.Boolean) & ~episodes["success"]).sum()):
        message = (
            f"{format_count(count, 'ManiSkill episode')} succeeded at some step but not at the "
            f"last. To count any step, use {format_options(map={'success': 'success_once'})}."
        )
        diagnostics.append(Diagnostic("transient_success", message, values={"count": count}))
    if count := sum(bool(array[-1] and array[:-1].any()) for array in flags if len(array)):
        message = (
            f"{format_count(count, 'ManiSkill episode')} continued after succeeding; "
            "durations and motion cover the whole episode."
        )
        diagnostics.append(Diagnostic("steps_after_success", message, values={"count": count}))
    if episodes["success"].all():
        message = (
            "Every episode of a ManiSkill recording succeeded. Demonstrations are often filtered "
            "by success, so this may not be a success rate."
        )
        diagnostics.append(Diagnostic("only_successes", message))
    return diagnostics
