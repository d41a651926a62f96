"""The start, task, condition and variant of episodes in LIBERO and its derivatives."""

import re

import polars as pl

from robotally.core.text import format_count
from robotally.episodes.fields import BASELINE
from robotally.readers.formats.vla_eval.model import Run
from robotally.readers.normalization.libero_plus import parse_variant_names, resolve_variant_ids
from robotally.suites.libero import INITIAL_STATE_COUNT, LIBERO_90_SCENES, TASKS
from robotally.suites.libero_plus import LANGUAGE
from robotally.suites.libero_pro import PERTURBATION_ALIASES, split_suite_name

_CONFIGURED_CONDITION = pl.when(pl.col("condition") != BASELINE).then("condition")


def add_libero_labels(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Label the episodes of `run`. Episode n starts from LIBERO's initial state n."""
    number = pl.col("_number")
    state_index = number % INITIAL_STATE_COUNT if run.header.config.throughput_mode else number
    start = pl.coalesce("start", "episode_idx", state_index.cast(pl.String))
    table = _add_libero_pro_labels(table.with_columns(start=start), run)
    return _add_libero_90_scenes(_add_libero_plus_labels(table, run))


def _add_libero_pro_labels(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Split a suite such as `libero_goal_swap` into the base suite and a condition."""
    suite, condition = split_suite_name(table["suite"][0] or "")
    if condition is None and "libero_pro" in run.header.config.benchmark:
        # Results without a context have only the parameters.
        parameter = str(run.header.params.get("perturbation")).strip().lower()
        condition = None if parameter == "none" else PERTURBATION_ALIASES.get(parameter, parameter)
    if condition is None or table["suite"].n_unique() > 1:
        return table
    # A perturbation can change the instruction, but it keeps the base suite's task order.
    instructions = TASKS.get(suite, ())
    base_task = pl.col("task_id").replace_strict(
        {str(task_id): task for task_id, task in enumerate(instructions)},
        default=None,
        return_dtype=pl.String,
    )
    return table.with_columns(
        suite=pl.lit(suite),
        task=pl.coalesce(pl.when(~pl.col("task").is_in(instructions)).then(base_task), "task"),
        condition=pl.coalesce(f"{condition} + " + _CONFIGURED_CONDITION, pl.lit(condition)),
    )


def _add_libero_90_scenes(table: pl.DataFrame) -> pl.DataFrame:
    scenes = {str(task_id): scene for task_id, scene in enumerate(LIBERO_90_SCENES)}
    scene = pl.col("task_id").replace_strict(scenes, default=None, return_dtype=pl.String)
    scene_task = pl.when(pl.col("suite") == "libero_90").then(scene + " " + pl.col("task"))
    return table.with_columns(task=pl.coalesce(scene_task, "task"))


def _add_libero_plus_labels(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    # vla-eval stores the instruction, which has the variant's suffix unless it is a paraphrase.
    by_name = parse_variant_names(table["variant"].fill_null(table["task"]))
    is_plus = re.search("libero_?plus", run.header.config.benchmark, re.IGNORECASE)
    if (table["suite"] == "libero_90").all():  # LIBERO-Plus does not perturb this suite
        return table
    if not (is_plus or by_name["condition"].count() or (table["category"] == LANGUAGE).any()):
        return table
    by_id = resolve_variant_ids(table["suite"], table["task_id"])
    table = table.hstack(by_name.rename("_name_{}".format)).hstack(by_id.rename("_id_{}".format))
    category = pl.coalesce("_name_condition", "category")
    if is_plus:
        category = category.fill_null(pl.when(pl.col("suite").is_not_null()).then(pl.lit(LANGUAGE)))
    # Task ids are valid only if the run's copy of the benchmark has the published task order.
    id_matches = (category == pl.col("_id_condition")) & (
        pl.col("_name_task") == pl.col("_id_task")
    )
    use_id = (category == LANGUAGE) & table.select(id_matches.all()).item()
    table = table.with_columns(
        task=pl.coalesce(pl.when(use_id).then("_id_task"), "_name_task", "task"),
        variant=pl.coalesce(pl.when(use_id).then("_id_variant"), "_name_variant", "variant"),
        condition=pl.coalesce(category + " + " + _CONFIGURED_CONDITION, category, "condition"),
        category=category,
    )
    if unmatched_count := table.filter(pl.col("category") == LANGUAGE)["variant"].null_count():
        run.add_diagnostic(
            "unmatched_paraphrases",
            f"{format_count(unmatched_count, 'episode')} of {run.header.benchmark} have a "
            "paraphrased instruction and no known LIBERO-Plus task id, so they cannot be matched "
            "to their base tasks.",
            episode_count=unmatched_count,
        )
    return table.drop("^_(name|id)_.*$")
