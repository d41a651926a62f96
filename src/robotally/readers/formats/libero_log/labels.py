"""Label the episodes of one logged run as other LIBERO formats do."""

import polars as pl

from robotally.readers.normalization.libero_plus import parse_variant_names, resolve_variant_ids
from robotally.suites.libero import LIBERO_90_SCENES
from robotally.suites.libero_plus import LANGUAGE
from robotally.suites.libero_pro import split_suite_name


def add_task_labels(run: pl.DataFrame, suite_name: str | None) -> pl.DataFrame:
    """Set `suite`, `task`, `condition`, `variant` and `task_index`, the order of first running."""
    task, number = pl.col("task"), pl.col("number")
    is_new_task = task.ne_missing(task.shift(1)) | (number <= number.shift(1)).fill_null(False)
    run = run.with_columns(task_index=(is_new_task.cum_sum().cast(pl.Int64) - 1).clip(0))
    suite, perturbation = split_suite_name(suite_name) if suite_name else (None, None)
    tasks = run.select("task_index", "task").unique("task_index", maintain_order=True)
    tasks = tasks.with_columns(
        suite=pl.lit(suite, pl.String), condition=pl.lit(perturbation, pl.String)
    )
    tasks = _add_scenes(tasks) if suite == "libero_90" else _add_libero_plus_labels(tasks)
    return run.drop("suite", "task").join(tasks, on="task_index", maintain_order="left")


def _add_scenes(tasks: pl.DataFrame) -> pl.DataFrame:
    """Distinguish LIBERO-90's tasks that share an instruction. A log has no task ids."""
    if tasks.height == len(LIBERO_90_SCENES):
        return tasks.with_columns(task=pl.Series(LIBERO_90_SCENES) + " " + pl.col("task"))
    occurrence = pl.int_range(1, pl.len() + 1).over("task")
    numbered = pl.when(occurrence > 1).then(pl.format("{} #{}", "task", occurrence))
    return tasks.with_columns(task=pl.coalesce(numbered, "task"))


def _add_libero_plus_labels(tasks: pl.DataFrame) -> pl.DataFrame:
    """In a LIBERO-Plus run, an instruction without a variant's suffix is a paraphrase."""
    by_name = parse_variant_names(tasks["task"])
    if not by_name["condition"].count():
        return tasks
    by_name = by_name.with_columns(pl.col("condition").fill_null(LANGUAGE))
    by_index = resolve_variant_ids(tasks["suite"], tasks["task_index"])
    # The index is the task id if the run started at task 0 and skipped none.
    is_in_order = by_name["condition"].equals(by_index["condition"]) and (
        (by_name["task"] == by_index["task"]).all()
    )
    fallback = by_index if is_in_order else tasks.with_columns(variant=pl.lit(None, pl.String))
    return tasks.with_columns(
        by_name["condition"],
        by_name["task"].fill_null(fallback["task"]),
        by_name["variant"].fill_null(fallback["variant"]),
    )
