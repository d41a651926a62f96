"""Build a run's episode table, with labels that are comparable between runs."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import polars as pl

from robotally.core.text import format_count, format_list
from robotally.episodes.fields import FIELDS
from robotally.readers.formats._labels import build_label_column
from robotally.readers.formats.vla_eval.libero_labels import add_libero_labels
from robotally.readers.formats.vla_eval.model import Run
from robotally.suites import robotwin
from robotally.suites.libero import STEP_LIMITS
from robotally.suites.libero_plus import LAYOUT

# The benchmark classes whose default step limits are `STEP_LIMITS`.
_STANDARD_LIMIT_CLASSES = re.compile(r"vla_eval\.benchmarks\.libero(_plus|_pro)?\.|robotally")
# Context keys that are read as the episode field of the same name.
_LABEL_KEYS = ("policy", "suite", "condition", "variant", "start", "block", "serving")
_HARNESS_KEYS = ("category", "task_id", "task_idx", "episode_idx", "failure_reason")
_MAX_COLUMN_COUNT = 100


def build_episode_table(run: Run, first_step_labels: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """Return one row for each episode of `run`, and append the run's diagnostics to it.

    `first_step_labels` has the plug-in's labels for each episode, or is empty.
    """
    header = run.header
    table = _build_stored_columns(run, first_step_labels).with_columns(
        pl.col(name).fill_null(_get_parameter(run, name))
        for name in ("suite", "condition", "category")
    )
    if run.is_libero:
        table = add_libero_labels(table, run)
    elif (table["suite"] == robotwin.SUITE).any():
        table = _add_robotwin_labels(table, run)
    class_name = header.config.benchmark.rpartition(":")[2]
    table = table.with_columns(
        pl.col("suite").fill_null(pl.lit(header.config.name or class_name or header.benchmark)),
        # vla-eval stores 0 steps for an errored episode, regardless of how many it took.
        steps=pl.when(pl.col("outcome").ne_missing("error")).then("steps"),
        step_limit=pl.lit(_get_step_limit(run, table["suite"][0]), pl.Int64),
        benchmark=pl.lit(header.benchmark),
        mode=pl.lit(header.mode, pl.String),
        model_server=pl.lit(header.model_server, pl.String),
    )
    table = _add_episode_ids(table, run)
    _report_incomplete_episodes(table, run)
    table = table.drop("_number", "category", "task_idx", "episode_idx")
    return table.select(c.name for c in table if c.count() or c.name == "outcome")


def _build_stored_columns(run: Run, first_step_labels: Sequence[dict[str, Any]]) -> pl.DataFrame:
    episodes = run.episodes
    records = [episode.results | episode.context for episode in episodes]
    for record, labels in zip(records, first_step_labels, strict=False):
        record.update(labels)
    stored_keys = dict.fromkeys(chain(*records))
    keys = list(dict.fromkeys(chain(_LABEL_KEYS, _HARNESS_KEYS, stored_keys)))
    null_column = build_label_column([]).clear(len(records))
    columns = {
        # Prefix a benchmark's key that collides with the name of an episode field.
        key if key in _LABEL_KEYS or key not in FIELDS else f"benchmark_{key}": (
            build_label_column([record.get(key) for record in records])
            if key in stored_keys
            else null_column
        )
        for key in keys[:_MAX_COLUMN_COUNT]
        if key not in ("name", "success") and key[:1].isalpha()
    }
    return pl.DataFrame(columns).with_columns(
        task=pl.Series([episode.task or None for episode in episodes], dtype=pl.String),
        outcome=pl.Series([episode.status for episode in episodes], dtype=pl.String),
        steps=pl.Series([episode.step_count for episode in episodes], dtype=pl.Int64),
        _number=pl.Series([episode.number for episode in episodes], dtype=pl.Int64),
    )


def _add_robotwin_labels(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    """The seed determines an episode's scene, and `task_config` its domain randomization."""
    task_config = _get_parameter(run, "task_config").replace(robotwin.BASELINE_CONFIG, None)
    seed = table.get_column("seed", default=pl.Series([None], dtype=pl.String))
    return table.with_columns(
        start=pl.coalesce("start", "seed" + pl.lit(seed)),
        condition=pl.coalesce("condition", task_config),
    )


def _get_parameter(run: Run, name: str) -> pl.Expr:
    return pl.lit(build_label_column([run.header.params.get(name)]).item(), pl.String)


def _get_step_limit(run: Run, suite: str | None) -> int | None:
    config = run.header.config
    if config.max_steps is not None or not _STANDARD_LIMIT_CLASSES.match(config.benchmark):
        return config.max_steps
    limit = run.header.params.get("max_steps")
    return limit if isinstance(limit, int) and 0 < limit < 2**40 else STEP_LIMITS.get(suite or "")


def _add_episode_ids(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Add ids that are equal in the recording and the aggregate of one run."""
    parts = [
        pl.lit(run.header.benchmark),
        "seed" + _get_parameter(run, "seed"),
        pl.coalesce("task" + pl.coalesce("task_id", "task_idx").str.zfill(4), "variant"),
        "ep" + pl.col("_number").cast(pl.String).str.zfill(4),
    ]
    table = table.with_columns(episode=pl.concat_str(parts, separator="/", ignore_nulls=True))
    attempt = pl.int_range(1, pl.len() + 1).over("task", "condition", "episode")
    if repeat_count := table.select((attempt > 1).sum()).item():
        run.add_diagnostic(
            "repeated_episode_numbers",
            f"{format_count(repeat_count, 'episode')} of {run.header.benchmark} in {run.path.name} "
            "repeat the task and number of another. This version of vla-eval does not distinguish "
            "a rerun from a second task of the same name, so all count, as in its own results.",
            episode_count=repeat_count,
        )
        numbered_id = pl.when(attempt > 1).then(pl.format("{}#{}", "episode", attempt))
        table = table.with_columns(episode=pl.coalesce(numbered_id, "episode"))
    return table


def _report_incomplete_episodes(table: pl.DataFrame, run: Run) -> None:
    entry = f"{run.header.benchmark} in {run.path.name}"
    planned_count = run.header.config.episodes_per_task or 0
    min_count = min(Counter(episode.task for episode in run.episodes).values())
    if run.is_unfinished or min_count < planned_count:
        run.add_diagnostic(
            "unfinished_run",
            f"{entry} is unfinished: the results cover only the "
            f"{format_count(table.height, 'episode')} recorded so far, which may not include "
            "every task.",
            episode_count=table.height,
        )
    if reason_counts := dict(sorted(Counter(table["failure_reason"].drop_nulls()).items())):
        summary = format_list(f"{count:,} {reason}" for reason, count in reason_counts.items())
        explanation = " A timeout means that the model server did not respond."
        run.add_diagnostic(
            "harness_errors",
            f"Errors of {entry}: {summary}.{explanation if 'timeout' in reason_counts else ''}",
            counts=reason_counts,
        )
    is_repeated_layout = (pl.col("category") == LAYOUT) & (pl.col("_number") > 0)
    if error_count := table.filter(is_repeated_layout, outcome="error").height:
        run.add_diagnostic(
            "missing_initial_states",
            "A LIBERO-Plus layout variant has one initial state, so each later episode is an error "
            f"that the policy did not cause ({error_count:,} of {entry}). Use the rate without "
            "errors, and run layouts with episodes_per_task: 1.",
            episode_count=error_count,
        )
