"""The state that the page receives. Every field is listed explicitly, so no policy can leak."""

import shlex
from collections.abc import Mapping
from itertools import islice
from typing import Any

from robotally.station.placements import find_untapped_placements
from robotally.station.rehearsal import simulate_moves
from robotally.station.robots import RobotStatus
from robotally.station.study import Study
from robotally.station.validation import compute_deadline
from robotally.storage.station.entries import Correct, Task
from robotally.storage.station.history import Run
from robotally.storage.station.schedule import derive_block, derive_study_id

_RECENT_RUN_COUNT = 20


def build_operator_view(study: Study, robot_status: RobotStatus) -> dict[str, Any]:
    """Return the body of `GET /api/state`."""
    history, plan = study.history, study.plan
    closed_runs = (run for run in reversed(history.runs.values()) if not run.is_open)
    return {
        "study": derive_study_id(plan),
        "next": list_report_commands(study),
        "entries": study.log.entry_count,
        "phase": study.phase,
        "rehearsal": plan.rehearsal,
        "unblinded": not history.is_blind,
        "speed": study.speed,
        "protocol": plan.protocol,
        "seconds_per_item": plan.seconds_per_item,
        "runs_scored": len(history.scored_slots),
        "blocks_complete": study.decision.count_complete_blocks(),
        "stages": plan.stages,
        "max_points": plan.max_points,
        "progress_kind": plan.progress_kind,
        "failure_modes": plan.failure_modes,
        "budget": plan.budget,
        "problem": study.storage_error,
        "robot": robot_status._asdict(),
        "run": _describe_current_run(study),
        "recent": [_describe_closed_run(run) for run in islice(closed_runs, _RECENT_RUN_COUNT)],
        "now": study.get_time(),
    }


def list_report_commands(study: Study) -> list[str]:
    """Return the shell commands that produce the report of a complete study."""
    directory = str(study.directory)
    unblind_steps = [("station", "unblind", directory)] if study.history.is_blind else []
    steps = [*unblind_steps, ("report", directory, "-o", "report.html")]
    return [shlex.join(["robotally", *step]) for step in steps]


def _describe_current_run(study: Study) -> dict[str, Any] | None:
    plan = study.plan
    if run := study.open_run:
        return {
            **_describe_setup(run.code, run.task, run.setup),
            "elapsed_s": study.get_elapsed(run),
            "deadline_s": compute_deadline(plan, run),
            "taps": _describe_taps(run),
            "end": run.end and {"cause": run.end.cause, "time_s": run.end.time_s},
            "stopped_early_s": run.timer_expiry_s if run.was_stopped_early else None,
            "untapped_placements": find_untapped_placements(
                run, study.detected_placements.get(run.code, ())
            ),
            "scene": simulate_moves(plan, run) if plan.rehearsal else None,
        }
    if next_run := study.next_run:
        block = derive_block(plan, next_run.block)
        return _describe_setup(next_run.code, block.task, block.setup)
    return None


def _describe_setup(code: str, task: Task, setup: Mapping[str, str]) -> dict[str, Any]:
    return {"code": code, "task": task.name, "items": task.items, "setup": list(setup.items())}


def _describe_taps(run: Run) -> list[dict[str, Any]]:
    return [{"id": tap.id, "kind": tap.kind, "time_s": tap.time_s} for tap in run.valid_taps]


def _describe_closed_run(run: Run) -> dict[str, Any]:
    return {
        **_describe_setup(run.code, run.task, run.setup),
        "items_moved": run.result and run.result.items_moved,
        "points": run.result and run.result.points,
        "failure_mode": run.result and run.result.failure_mode,
        "outcome": run.result and run.result.outcome,
        "duration_s": run.duration_s,
        "taps": _describe_taps(run),
        "note": run.note,
        "corrected": isinstance(run.result, Correct),
        "void": run.void and run.void.reason,
    }
