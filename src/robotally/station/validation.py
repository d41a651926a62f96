"""Validate a request against the state of its run, and convert it to a log entry."""

from typing import Any

from robotally.station import requests
from robotally.storage.station import entries
from robotally.storage.station.errors import RequestRejectedError
from robotally.storage.station.history import Run

MAX_TAP_COUNT = 5000  # in one run
_CLOCK_TOLERANCE_S = 1.0


def compute_deadline(plan: entries.Plan, run: Run) -> float:
    """Return the time at which the timer of `run` expires, in seconds from its start."""
    if plan.protocol == "v1.0":
        return plan.compute_time_limit(run.task)
    return round(max(run.progress_times, default=0.0) + plan.seconds_per_item, 3)


def build_entry(
    request: requests.Request, plan: entries.Plan, run: Run, time_s: float
) -> entries.RunEntry | None:
    """Return the entry for a request made `time_s` seconds into `run`, or None for a no-op.

    Raises:
        RequestRejectedError: The request is invalid in the run's current state.
    """
    match request:
        case requests.TapRequest():
            _check_tap(request, plan, run, time_s)
            return entries.Tap(run.code, request.id, request.kind, _clamp_time(time_s))
        case requests.UndoRequest():
            require_state(run.is_open, "run_closed", "That run is closed. Use Correct.")
            return entries.Undo(run.code, request.tap) if request.tap in run.taps else None
        case requests.EndRequest():
            # A request that an outage delayed ends the run at the time of the press.
            if run.is_open and time_s < _get_end_time(plan, run):
                return entries.End(run.code, request.cause, max(_clamp_time(time_s), 0.001))
            return None
        case requests.ConfirmRequest():
            require_state(run.is_open, "run_closed", "That run is already confirmed or voided.")
            require_state(run.end is not None, "run_in_progress", "That run is still in progress.")
            return entries.Confirm(
                **_validate_result(request, plan, run), note=request.note.strip()
            )
        case requests.CorrectRequest():
            return _build_correction(request, plan, run)
        case requests.VoidRequest():
            require_state(run.void is None, "run_voided", "That run is already voided.")
            return entries.Void(run.code, _validate_reason(request.reason))
        case _:
            assert isinstance(request, requests.LatencyRequest)
            message = "That run already has a latency."
            require_state(run.latency_ms is None, "duplicate_latency", message)
            return entries.Latency(run.code, request.latency_ms)


def build_extended_end(plan: entries.Plan, run: Run, tap: entries.Tap) -> entries.End | None:
    """Return the later end that `tap` gives to a run that the per-item timer has already ended.

    Only the record changes, so that later delayed taps count too. The robot stays stopped.
    """
    if (
        plan.protocol != "per-item"
        or tap.kind != plan.progress_kind
        or not run.is_open
        or run.end is None
    ):
        return None
    deadline_s = round(tap.time_s + plan.seconds_per_item, 3)
    if run.end.cause in entries.TIMER_CAUSES and deadline_s > run.end.time_s:
        return entries.End(run.code, run.end.cause, deadline_s)
    return None


def get_confirmed_result(run: Run) -> entries.RunResult:
    """Return the result that a correction of `run` replaces, or raise `RequestRejectedError`."""
    require_state(run.is_scored, "run_not_confirmed", "Only a confirmed run can be corrected.")
    assert run.result is not None
    return run.result


def require_state(condition: bool, code: str, message: str) -> None:
    """Raise a `RequestRejectedError` with `code` and `message` unless `condition` holds."""
    if not condition:
        raise RequestRejectedError(message, code=code)


def _build_correction(
    request: requests.CorrectRequest, plan: entries.Plan, run: Run
) -> entries.Correct:
    previous = get_confirmed_result(run)
    fields = _validate_result(request, plan, run)
    is_changed = any(getattr(previous, name) != value for name, value in fields.items())
    has_effect = bool(is_changed or request.removed_taps or request.added_taps)
    require_state(has_effect, "empty_correction", "That correction changes nothing.")
    correction = entries.Correct(
        **fields,
        reason=_validate_reason(request.reason),
        removed_taps=tuple(dict.fromkeys(request.removed_taps)),
        added_taps=request.added_taps,
    )
    _check_tap_changes(correction, plan, run)
    return correction


def _check_tap_changes(correction: entries.Correct, plan: entries.Plan, run: Run) -> None:
    removed_ids, end_s = set(correction.removed_taps), _get_end_time(plan, run)
    require_state(removed_ids <= run.taps.keys(), "unknown_tap", "That run has no such tap.")
    kinds = [tap.kind for tap in run.valid_taps if tap.id not in removed_ids]
    for tap in correction.added_taps:
        require_state(tap.time_s <= end_s, "tap_after_end", f"That run ended at {end_s:g} s.")
        _check_tap_kind(tap.kind, kinds, plan, correction.count)
        kinds.append(tap.kind)


def _check_tap(request: requests.TapRequest, plan: entries.Plan, run: Run, time_s: float) -> None:
    message = "That tap came after the run ended, so it does not count."
    require_state(time_s <= _get_end_time(plan, run), "tap_after_end", message)
    _check_tap_kind(request.kind, [tap.kind for tap in run.valid_taps], plan, run.max_count)


def _check_tap_kind(
    kind: entries.TapKind, existing_kinds: list[entries.TapKind], plan: entries.Plan, max_count: int
) -> None:
    message = f"A run can have at most {MAX_TAP_COUNT} taps."
    require_state(len(existing_kinds) < MAX_TAP_COUNT, "too_many_taps", message)
    if kind in ("place", "stage"):
        message = f"This study has no {kind} taps."
        require_state(kind == plan.progress_kind, "wrong_tap_kind", message)
        message = f"All {max_count} are already tapped."
        require_state(existing_kinds.count(kind) < max_count, "too_many_placements", message)


def _validate_result(
    request: requests.ResultRequest, plan: entries.Plan, run: Run
) -> dict[str, Any]:
    """Return the fields of the `RunResult` that `request` gives."""
    counts = {"items_moved": request.items_moved, "points": request.points}
    name = "points" if plan.max_points else "items_moved"
    is_valid = [key for key, value in counts.items() if value is not None] == [name]
    require_state(is_valid, "wrong_count_field", f"In this study a result has {name} only.")
    count = counts[name] or 0
    message = f"The count is {count}, and the maximum is {run.max_count}."
    require_state(count <= run.max_count, "count_out_of_range", message)
    if request.outcome == "success":
        # Which scores are a success is the operator's judgement.
        is_complete = count == run.max_count or plan.max_score > 0
        message = f"A success requires every {'stage' if plan.stages else 'item'}."
        require_state(is_complete, "incomplete_success", message)
        message = "A success has no failure mode."
        require_state(request.failure_mode is None, "failure_mode_of_success", message)
    message = f"The plan's failure modes are: {', '.join(plan.failure_modes) or 'none'}."
    is_known = request.failure_mode in (None, *plan.failure_modes)
    require_state(is_known, "unknown_failure_mode", message)
    return {
        "run": run.code,
        **counts,
        "outcome": request.outcome,
        "failure_mode": request.failure_mode,
    }


def _get_end_time(plan: entries.Plan, run: Run) -> float:
    return run.end.time_s if run.end else compute_deadline(plan, run)


def _clamp_time(time_s: float) -> float:
    message = "That press is dated before the run began."
    require_state(time_s > -_CLOCK_TOLERANCE_S, "press_before_start", message)
    return max(time_s, 0.0)


def _validate_reason(reason: str) -> str:
    require_state(bool(reason.strip()), "missing_reason", "Give a reason: the report lists it.")
    return reason.strip()
