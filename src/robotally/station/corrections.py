"""Build a correction from the options of `robotally station correct`."""

import secrets
from collections.abc import Sequence

import msgspec

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.labels import find_label
from robotally.station.command_options import split_assignment
from robotally.station.requests import CorrectRequest
from robotally.station.validation import get_confirmed_result
from robotally.storage.station.entries import AddedTap, Outcome, Plan
from robotally.storage.station.history import Run

_TAP_TOLERANCE_S = 1.0  # the page shows whole seconds


def build_correction(
    run: Run,
    plan: Plan,
    *,
    reason: str,
    items_moved: int | None = None,
    points: int | None = None,
    outcome: Outcome | None = None,
    failure_mode: str | None = None,
    remove_tap: Sequence[str] = (),
    add_tap: Sequence[str] = (),
) -> CorrectRequest:
    """Return the request.

    A value that is None is unchanged, an empty `failure_mode` removes the tag, and each tap is
    "KIND=SECONDS".
    """
    result = get_confirmed_result(run)
    outcome = outcome or result.outcome
    if failure_mode is None:
        failure_mode = None if outcome == "success" else result.failure_mode
    elif failure_mode:
        failure_mode = find_label(failure_mode, plan.failure_modes) or failure_mode
    removed_ids: list[str] = []
    for text in remove_tap:
        removed_ids.append(_find_tap_id(run, _parse_tap(text), removed_ids))
    return CorrectRequest(
        id=secrets.token_hex(12),
        run=run.code,
        reason=reason,
        items_moved=result.items_moved if items_moved is None else items_moved,
        points=result.points if points is None else points,
        outcome=outcome,
        failure_mode=failure_mode or None,
        removed_taps=tuple(removed_ids),
        added_taps=tuple(map(_parse_tap, add_tap)),
    )


def _parse_tap(text: str) -> AddedTap:
    kind, time_s = split_assignment(text)
    try:
        return msgspec.convert({"kind": kind.lower(), "time_s": time_s}, AddedTap, strict=False)
    except ValueError as error:
        remedy = "Write the kind (place, stage, drop or assist) and the seconds, as in place=12.5."
        raise InputError(f"Invalid tap {text!r}.", remedy, code="invalid_tap") from error


def _find_tap_id(run: Run, target: AddedTap, excluded_ids: Sequence[str]) -> str:
    distances = {
        tap.id: abs(tap.time_s - target.time_s)
        for tap in run.valid_taps
        if tap.kind == target.kind and tap.id not in excluded_ids
    }
    if min(distances.values(), default=_TAP_TOLERANCE_S) >= _TAP_TOLERANCE_S:
        taps = format_list((f"{tap.kind}={tap.time_s:g}" for tap in run.valid_taps), 50)
        cause = f"{run.code} has no {target.kind} tap near {target.time_s:g} s."
        raise InputError(cause, f"Its taps are: {taps or 'none'}.", code="unknown_tap")
    return min(distances, key=distances.__getitem__)
