"""Read the test episodes of diffusion_policy's `eval_log.json`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._sources import (
    build_outcome_column,
    build_unused_source,
    drop_null_columns,
)
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import convert_document, load_json

FORMAT = "diffusion_policy eval_log"

# Multi-task forks insert the task's name.
_REWARD_KEY = re.compile(r"test[/_](?:(.+)[/_])?sim_max_reward_(\d+)")
_MEAN_KEY = "test/mean_score"
_TOLERANCE = 1e-6  # rewards are float32; block pushing adds 0.49 and 0.51
_MEAN_TOLERANCE = 1e-3


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each of `paths`."""
    return separate_runs([(_read_file(path), path.stem) for path in paths], options)


def _read_file(path: Path) -> Source:
    document = load_json(path, object)
    log: dict[str, Any] = document if isinstance(document, dict) else {}
    matches = list(filter(None, map(_REWARD_KEY.fullmatch, log)))
    if not matches:
        reason = "it has no test/sim_max_reward_SEED keys, so it has no episodes"
        return build_unused_source(path, FORMAT, "rates_without_counts", reason)
    rewards = convert_document(
        {match[0]: log[match[0]] for match in matches}, dict[str, float], path
    )
    table = pl.DataFrame(
        [(match[1], f"seed{match[2]}", rewards[match[0]]) for match in matches],
        schema={"task": pl.String, "start": pl.String, "max_reward": pl.Float64},
        orient="row",
    )
    _check_mean(log.get(_MEAN_KEY), sum(rewards.values()) / len(rewards), path)
    table = table.with_columns(
        episode=f"{path.stem}/" + pl.col("start"),
        video=pl.Series([_find_video(path, log, match[0]) for match in matches], dtype=pl.String),
    )
    diagnostics = []
    if table["max_reward"].is_between(0, 1 + _TOLERANCE).all():
        is_success = pl.col("max_reward") > 1 - _TOLERANCE
        table = table.with_columns(
            build_outcome_column(is_success), score=pl.col("max_reward").clip(0, 1)
        )
        if table.select((~is_success & (pl.col("score") > 0)).any()).item():
            message = (
                "An episode of diffusion_policy is a success if its maximum reward is 1. Its "
                "mean_score is the mean of the field score, which gives partial credit."
            )
            diagnostics.append(Diagnostic("fractional_scores", message))
    else:
        table = table.with_columns(outcome=pl.lit(None, pl.String))
        message = f"{path} has rewards outside 0 to 1, which do not define success."
        diagnostics.append(Diagnostic("unbounded_rewards", message, severity="warning", file=path))
    return Source(path, FORMAT, drop_null_columns(table), diagnostics=diagnostics)


def _check_mean(stated_mean: object, mean: float, path: Path) -> None:
    if isinstance(stated_mean, float) and abs(stated_mean - mean) > _MEAN_TOLERANCE:
        raise InputError(
            f"{_MEAN_KEY} is {stated_mean:g}, but the mean of the episodes' rewards is {mean:g}, "
            "so the file lacks episodes or defines its score differently.",
            f"If the episodes are complete, remove {_MEAN_KEY} from the file.",
            path,
            code="log_totals_mismatch",
        )


def _find_video(path: Path, log: dict[str, Any], reward_key: str) -> str | None:
    """Look in `media` beside `path`; the stored path is relative to the working directory."""
    stored_path = str(log.get(reward_key.replace("sim_max_reward", "sim_video")))
    name = re.search(r"(?:^|/)([\w-]{1,99}\.mp4)$", stored_path)
    if name and (video := path.parent / "media" / name[1]).is_file():
        return str(video.absolute())
    return None
