"""Integrity checks on the episode table, for every format.

A fault that is certain is corrected. Where the counts are right but may mislead, a warning says so.
"""

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import BLANKS, FIELDS, IS_SUCCESS, LABELS, SOURCE
from robotally.readers.normalization.selection import select_success_step
from robotally.readers.parsing.names import matches_name
from robotally.readers.parsing.outcome_columns import is_crash_header

_STATUS_COLUMNS = (
    "status",
    "termination",
    "termination_reason",
    "end_reason",
    "exit_reason",
    "reason",
    "failure_mode",
)
_ENVIRONMENT_INDEX = (
    r"(?:sub_?)?(?:env(?:ironment)?|worker|slot)(?:_?(?:id|idx|index|num|number|no|slot))?"
)
_CRASH_STATUS = (
    r"^(?:errored|error|crash(?:ed)?|exception|(?:server|harness|system|infra\w*)[ _]error)$"
)
_EXCEPTION_MESSAGE = (
    r"\w(?:error|exception)\b|traceback|connection|refused|socket|cuda|\boom\b|out of memory"
    r"|segfault|segmentation|broken pipe|errno|\bserver\b|\bhttp\b|grpc|crash"
)
_NO_ERROR = [*BLANKS, "0", "false", "no", "ok", "no error"]


def correct_crashes(table: pl.DataFrame) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Make an episode an error if it did not succeed and its row records a crash.

    A message under `error` may instead describe the policy's mistake. It is a crash only if a
    program wrote it, or if the episode has no outcome or no duration.
    """
    diagnostics = []
    is_failure = (pl.col("outcome") == "failure").fill_null(False)
    is_empty = ((pl.col("steps") == 0) | (pl.col("duration_s") == 0)).fill_null(False)
    has_empty_episodes = table.select(is_empty.any()).item()
    for name, dtype in table.schema.items():
        if dtype != pl.String or name[0] == "_" or name in FIELDS:
            continue
        key, text = normalize_column_name(name), pl.col(name).str.to_lowercase()
        if is_crash_header(name):
            is_measurement = table[name].str.contains(r"^-?\d*\.\d").any()  # a position error
            has_message = (~text.is_in(_NO_ERROR)).fill_null(False) & (not is_measurement)
            # Only a program counts steps, and a program's error is an exception.
            is_certain = is_empty | ("err" not in key) | bool(table["steps"].count())
            is_certain |= text.str.contains(_EXCEPTION_MESSAGE) | pl.col("outcome").is_null()
            is_crash = has_message & is_certain
        elif key in _STATUS_COLUMNS or has_empty_episodes:
            is_status = text.str.contains(_CRASH_STATUS) & (key in _STATUS_COLUMNS)
            is_crash = (is_status | (is_empty & text.str.contains(_EXCEPTION_MESSAGE))).fill_null(
                False
            )
            has_message = is_crash
        else:
            continue
        is_corrected = is_crash & (is_failure | pl.col("outcome").is_null())
        counts = table.select(
            corrected=(is_corrected & is_failure).sum(),
            doubtful=(has_message & is_failure & ~is_crash).sum(),
        )
        corrected_count, doubtful_count = counts.row(0)
        table = table.with_columns(
            outcome=pl.when(is_corrected).then(pl.lit("error")).otherwise("outcome")
        )
        if corrected_count:
            message = (
                f"{name!r} records a crash in {format_count(corrected_count, 'failed episode')}; "
                "each counts as an error."
            )
            diagnostics.append(
                Diagnostic(
                    "crash_as_failure",
                    message,
                    values={"column": name, "episode_count": corrected_count},
                )
            )
        if doubtful_count:
            message = (
                f"{name!r} has a message in {format_count(doubtful_count, 'failed episode')}. If "
                "the "
                "harness failed there, and not the policy, change the outcome to error."
            )
            values = {"column": name, "episode_count": doubtful_count}
            diagnostics.append(
                Diagnostic("failure_with_error_message", message, severity="warning", values=values)
            )
    return table, diagnostics


def check_integrity(table: pl.DataFrame) -> list[Diagnostic]:
    """Return a warning for each pattern in `table` that makes its success rate misleading."""
    checks = (_check_immediate_outcomes, _check_repeated_starts, _check_environment_balance)
    return [diagnostic for check in checks for diagnostic in check(table)]


def _check_immediate_outcomes(table: pl.DataFrame) -> list[Diagnostic]:
    """Find episodes that ended before the policy could act, while others took longer."""
    has_steps = bool((table["steps"] > 1).any())
    if not has_steps and not (table["duration_s"] > 0).any():
        return []
    is_immediate = select_success_step(table) <= 1 if has_steps else pl.col("duration_s") == 0
    counts = table.select(
        successes=(IS_SUCCESS & is_immediate).sum(),
        failures=((pl.col("outcome") == "failure") & (pl.col("steps") == 0)).sum(),
    )
    success_count, failure_count = counts.row(0)
    findings = {
        "success_at_reset": (
            success_count,
            "succeeded at the first step or before it, so the task may have been solved at reset",
        ),
        "failure_without_steps": (
            failure_count,
            "failed after 0 steps, so the harness may have crashed",
        ),
    }
    option = format_options(where={"steps": ">1"} if has_steps else {"duration_s": ">0"})
    return [
        Diagnostic(
            code,
            f"{format_count(count, 'episode')} {text}. {option} excludes episodes that short.",
            severity="warning",
            values={"episode_count": count},
        )
        for code, (count, text) in findings.items()
        if count
    ]


def _check_repeated_starts(table: pl.DataFrame) -> list[Diagnostic]:
    """Find a seed or a start that is rerun with the same result each time."""
    keys: list[str] = [
        name for name in ("seed", "start") if name in table.columns and table[name].count()
    ]
    if not keys:
        return []
    keys += ["variant"] * bool(table["variant"].count())
    results = ["outcome", *(name for name in ("steps", "duration_s") if table[name].count())][:2]
    rows = (
        table.select(*LABELS, *keys, *results)
        .drop_nulls("outcome")
        .filter(pl.col(keys[0]).is_not_null())
    )
    starts = rows.group_by(*LABELS, *keys).agg(
        _count=pl.len(), _results=pl.struct(results).n_unique(), _result=pl.struct(results).first()
    )
    is_repeated = pl.col("_count") > 1
    policies = starts.group_by("policy").agg(
        episode_count=pl.col("_count").sum(),
        start_count=pl.len(),
        is_deterministic=(pl.col("_results") == 1).all(),
        # Equal results are evidence only if results differ between the repeated starts.
        result_count=pl.col("_result").filter(is_repeated).n_unique(),
        repeated_count=is_repeated.sum(),
        is_seed_per_task=pl.len() > pl.struct(LABELS).n_unique(),
    )
    affected = policies.filter(
        "is_deterministic",
        "is_seed_per_task",
        pl.col("result_count") > 1,
        pl.col("repeated_count") > 3 - len(results),
    )
    return [
        Diagnostic(
            "repeated_starts",
            f"The {episode_count:,} episodes of {policy} repeat {start_count:,} distinct values of "
            f"{keys[0]} with identical results, so they are not independent.",
            severity="warning",
            values={"policy": policy, "episode_count": episode_count, "start_count": start_count},
        )
        for policy, episode_count, start_count, *_ in affected.sort("policy").rows()
    ]


def _check_environment_balance(table: pl.DataFrame) -> list[Diagnostic]:
    """Find an evaluation that kept the first episodes to finish in parallel environments.

    Successes usually end sooner, so they are then over-represented.
    """
    name = next(
        (c for c in table.columns if matches_name(_ENVIRONMENT_INDEX, c.removesuffix(" column"))),
        None,
    )
    if name is None:
        return []
    rows = table.select(
        *LABELS, SOURCE, _success=IS_SUCCESS, _index=pl.col(name).cast(pl.Int64, strict=False)
    ).drop_nulls()
    environments = rows.group_by(*LABELS, SOURCE, "_index").agg(
        _count=pl.len(), _rate=pl.mean("_success")
    )
    count, index = pl.col("_count"), pl.col("_index")
    # A quota for each environment gives counts that differ by at most 1.
    has_idle = pl.len() < index.max() - index.min().clip(upper_bound=1) + 1
    runs = environments.group_by(*LABELS, SOURCE).agg(
        low=pl.when(has_idle).then(0).otherwise(count.min()),
        high=count.max(),
        rate=pl.mean("_rate"),
    )
    unequal = runs.filter(pl.col("high") - pl.col("low") > 1, pl.col("rate") > 0).sort(*LABELS)
    if unequal.is_empty():
        return []
    policies = unequal["policy"].unique(maintain_order=True).to_list()
    low, high = unequal.select("low", "high").row(0)
    message = (
        f"The parallel environments ({name}) of {format_list(policies)} contributed unequal "
        "numbers "
        f"of episodes, from {low} to {high}. If the evaluation kept the first episodes to finish, "
        "short ones are over-represented and the success rate is biased. Give each environment the"
        " same quota."
    )
    values = {"column": name, "policies": policies}
    return [Diagnostic("unequal_environments", message, severity="warning", values=values)]
