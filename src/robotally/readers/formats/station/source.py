"""Convert an unblinded study to episodes, item events and trajectories."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.episodes.batch import Batch, Ints, Signal
from robotally.episodes.fields import FIELDS
from robotally.episodes.source import Source
from robotally.readers.formats.station.diagnostics import (
    describe_design,
    describe_deviations,
    describe_operator_notes,
    describe_verdicts,
)
from robotally.readers.formats.station.events import build_event_table
from robotally.storage.station.decision import Decision, compute_pair_alpha
from robotally.storage.station.entries import Plan
from robotally.storage.station.history import Run
from robotally.storage.station.layout import LOG_FILE, TRAJECTORY_DIRECTORY
from robotally.storage.station.log import LogReader
from robotally.storage.station.trajectories import list_trajectory_files
from robotally.storage.store.episode_log import read_recording

_POLICY_CRASHED = "policy crashed"
_NO_STAGE = "no stage"
_VOIDED = ExclusionReason("station_voided", "voided at the station")
_UNCONFIRMED = ExclusionReason("station_unconfirmed", "not yet confirmed at the station")


def read_station(directory: Path) -> Source:
    """Read the confirmed runs of the station in `directory`. A blinded study is rejected."""
    with closing(LogReader(directory)) as log:
        history = log.history
    if history.is_blind:
        command = shlex.join(["robotally", "station", "unblind", str(directory)])
        remedy = f"When it is complete, run `{command}`. That is logged, and cannot be undone."
        raise InputError("This study is still blinded.", remedy, directory, code="study_blinded")
    runs = [run for run in history.runs.values() if run.is_scored]
    if not runs:
        raise InputError(
            "This study has no confirmed run.", "", directory, code="no_confirmed_runs"
        )
    decision = Decision(history)
    events, event_diagnostics = build_event_table(runs)
    source = Source(
        path=directory,
        format="robotally station",
        episodes=_build_episode_table(history.plan, runs),
        events=events,
        excluded=Counter(
            _VOIDED if run.void else _UNCONFIRMED
            for run in history.runs.values()
            if not run.is_scored
        ),
        diagnostics=[
            *describe_design(history.plan),
            *describe_verdicts(history, decision),
            *event_diagnostics,
            *describe_operator_notes(history),
            *describe_deviations(history, decision),
        ],
        files=[directory / LOG_FILE],
    )
    files = list_trajectory_files(directory, {run.code for run in runs})
    return _attach_trajectories(source, files) if files else source


def _build_episode_table(plan: Plan, runs: Sequence[Run]) -> pl.DataFrame:
    serving_by_policy = {policy.name: policy.serving or None for policy in plan.policies}
    planned_test = {
        "planned_metric": plan.score,
        "planned_max_pairs": str(plan.budget),
        "planned_rule": str(plan.rule_version),
        "planned_alpha": repr(compute_pair_alpha(plan)),
    }
    # The date keeps the sessions of different studies apart when they are read together.
    session_labels = {
        run.session: f"{datetime.fromtimestamp(run.started_at, UTC):%Y-%m-%d}/{run.session}"
        for run in reversed(runs)
    }
    rows = [
        {
            "episode": run.code,
            "policy": run.policy,
            "serving": serving_by_policy[run.policy],
            "task": run.task.name,
            "block": str(run.block + 1),
            "order": run.number,
            "session": session_labels[run.session],
            **_build_result_fields(plan, run),
            "duration_s": run.duration_s,
            "time_limit_s": plan.compute_time_limit(run.task),
            "assists": sum(tap.kind == "assist" for tap in run.valid_taps),
            "latency_ms": run.latency_ms,
            "protocol": plan.protocol,
            "note": run.note or None,
            **(planned_test if len(plan.policies) > 1 else {}),
            **run.setup,
        }
        for run in runs
    ]
    types = {**FIELDS, **({"score": pl.Float64()} if plan.max_points else {})}
    table = pl.from_dicts(rows, schema={name: types.get(name, pl.String()) for name in rows[0]})
    return table if table["failure_mode"].count() else table.drop("failure_mode")


def _build_result_fields(plan: Plan, run: Run) -> dict[str, object]:
    assert run.result is not None
    result, fields = run.result, dict[str, object]()
    # In the episode table "error" means a failure of the harness, not of the policy.
    has_crashed = result.outcome == "error"
    fields["outcome"] = "failure" if has_crashed else result.outcome
    fields["failure_mode"] = result.failure_mode or (_POLICY_CRASHED if has_crashed else None)
    if not plan.max_points:
        return fields | {"items_total": run.task.items, "items_moved": result.items_moved}
    if plan.stages:
        fields["stage"] = (_NO_STAGE, *plan.stages)[result.count]
    return fields | {"score": run.score}


def _attach_trajectories(source: Source, files: Sequence[Path]) -> Source:
    # Every stored trajectory has a clock and SI units, so the files form a single source.
    recording = read_recording(source.path / TRAJECTORY_DIRECTORY, files)[0]
    row_by_code = {code: row for row, code in enumerate(source.episodes["episode"])}
    try:
        rows = np.array([row_by_code[code] for code in recording.episodes["episode"]])
    except KeyError as error:
        cause = f"A trajectory has the code {error}, which is not a run of this study."
        remedy = "Move it out of the directory."
        raise InputError(cause, remedy, recording.path, code="unknown_trajectory") from error

    def read_batches(requested_rows: Ints, signals: Collection[Signal]) -> Iterator[Batch]:
        assert recording.trajectories is not None
        for batch in recording.trajectories(np.flatnonzero(np.isin(rows, requested_rows)), signals):
            yield replace(batch, index=rows[batch.index])

    initial_rows = recording.episodes.select("episode", "initial_row")
    return replace(
        source,
        episodes=source.episodes.join(initial_rows, "episode", "left", maintain_order="left"),
        trajectories=read_batches,
        signals=recording.signals,
        has_clock=True,
        units=recording.units,
        files=[*source.files, *files],
    )
