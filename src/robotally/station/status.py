"""A study's plan and progress, for the terminal."""

import polars as pl

from robotally.api.result import Result
from robotally.core.text import format_count, format_list
from robotally.document.model import Document, Section
from robotally.document.tables import Column, TableView
from robotally.readers.formats.station.diagnostics import (
    describe_budget,
    describe_deviations,
    describe_operator_notes,
    describe_verdicts,
    format_rubric,
    format_timer,
)
from robotally.station.study import Study
from robotally.storage.station.entries import Plan
from robotally.storage.station.schedule import count_setups

_PHASE_FINDINGS = {
    "load": "Go on: more runs are needed.",
    "run": "A run is in progress.",
    "review": "A run is waiting to be confirmed.",
    "done": "The study is complete: no more runs are needed.",
}
_RUN_SCHEMA = pl.Schema(
    {
        "episode": pl.String,
        "block": pl.Int64,
        "task": pl.String,
        "items_total": pl.Int64,
        "items_moved": pl.Int64,
        "outcome": pl.String,
        "duration_s": pl.Float64,
        "score": pl.Float64,
        "failure_mode": pl.String,
        "note": pl.String,
    }
)


def format_plan(plan: Plan) -> list[str]:
    """Return the lines of a summary, for the user to check before the first run fixes the plan."""
    policies = [f"{p.name} ({p.serving})" if p.serving else p.name for p in plan.policies]
    factors = [f"{factor.name} ({', '.join(factor.levels)})" for factor in plan.factors]
    max_run_count = plan.budget * len(plan.policies)
    mean_limit_s = sum(map(plan.compute_time_limit, plan.tasks)) / len(plan.tasks)
    max_hours = max_run_count * mean_limit_s / 3600
    lines = [
        f"Policies: {format_list(policies, 20)}",
        f"Objects:  {format_list((f'{task.items} × {task.name}' for task in plan.tasks), 20)}",
        f"Set-up:   {format_list(factors, 20) or 'always the same'}",
        f"Timer:    {format_timer(plan)}",
        f"Budget:   {format_count(plan.budget, 'block')}, which is at most "
        f"{format_count(max_run_count, 'run')} and {max_hours:,.1f} hours on the timer",
        f"Robot:    {'start and stop commands' if plan.policies[0].start else 'a Python client'}",
    ]
    if len(plan.policies) > 1:
        lines.insert(4, f"Decides:  on {plan.score} at alpha {plan.alpha:g}, after each block")
    if plan.eliminate:
        lines.insert(5, "          A policy that loses to any other stops running")
    if plan.failure_modes:
        lines.insert(2, f"Tags:     {format_list(plan.failure_modes, 20)}")
    if plan.max_points:
        lines.insert(2, f"Rubric:   {format_rubric(plan)}")
    if plan.budget % (cycle_length := len(plan.tasks) * count_setups(plan)):
        lines.append(f"A budget that is a multiple of {cycle_length:,} uses all set-ups equally.")
    return [*lines, *map(str, describe_budget(plan))]


def build_status(study: Study) -> Result:
    """Return the study's progress. While it is blinded, this has no policy and no verdict."""
    history, plan = study.history, study.plan
    scored_runs = [run for run in history.runs.values() if run.is_scored]
    summary = {
        "phase": study.phase,
        "go_on": study.phase != "done",
        "blinded": history.is_blind,
        "runs": len(scored_runs),
        "voided": sum(run.void is not None for run in history.runs.values()),
        "blocks": study.decision.count_complete_blocks(),
        "budget": plan.budget,
    }
    rows = [
        {
            "episode": run.code,
            "block": run.block + 1,
            "task": run.task.name,
            "items_total": None if plan.max_points else run.task.items,
            "items_moved": run.result.items_moved,
            "outcome": run.result.outcome,
            "duration_s": run.duration_s,
            "score": run.score,
            "failure_mode": run.result.failure_mode,
            "note": run.note or None,
        }
        for run in scored_runs
        if run.result
    ]
    run_table = pl.DataFrame(rows, _RUN_SCHEMA)
    count_columns = [
        Column("items_moved", "Moved", "count"),
        Column("items_total", "Loaded", "count"),
    ]
    columns = [
        Column("episode", "Run"),
        Column("task", "Object"),
        *([Column("score", "Score", "number", 2)] if plan.max_points else count_columns),
        Column("outcome", "Outcome"),
        Column("duration_s", "Seconds", "number"),
    ]
    findings = [
        _PHASE_FINDINGS[study.phase],
        f"{format_count(len(scored_runs), 'run')} confirmed, of at most "
        f"{plan.budget * len(plan.policies):,}."
        + (" The study is blinded." if history.is_blind else ""),
    ]
    if not history.is_blind:
        policies = pl.Series([run.policy for run in scored_runs], dtype=pl.String)
        run_table = run_table.with_columns(policy=policies)
        columns.insert(1, Column("policy", "Policy"))
        findings += [verdict.message for verdict in describe_verdicts(history, study.decision)]
    diagnostics = [
        *describe_budget(plan),
        *describe_operator_notes(history),
        *describe_deviations(history, study.decision),
    ]
    section = Section(
        name="station",
        title="Station",
        findings=findings,
        headline_count=len(findings),
        views=[TableView("Latest runs", run_table.tail(10), columns)] if scored_runs else [],
        diagnostics=diagnostics,
    )
    document = Document(
        name=section.name,
        title=section.title,
        sections=[section],
        tables={"status": pl.DataFrame([summary]), "runs": run_table},
        key_columns={"status": [], "runs": ["episode"]},
        method={"protocol": plan.protocol, "score": plan.score, "alpha": plan.alpha},
    )
    return Result(document)
