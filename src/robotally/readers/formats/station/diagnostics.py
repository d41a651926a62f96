"""Diagnostics that state a study's design, its planned verdicts and its protocol deviations."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_command
from robotally.core.text import format_count, format_list
from robotally.storage.station.decision import Decision, can_name_winner
from robotally.storage.station.entries import MAX_POINTS, Correct, Plan, RunResult, Void
from robotally.storage.station.history import Amendment, History

_MAX_NOTE_COUNT = 100
_TIMER_TEMPLATES = {
    "v1.0": "PhAIL v1.0, {:g} s × the {}",
    "per-item": "per item, {:g} s from each {} to the next",
}
_VERDICT_TEMPLATES = {
    "a": "{a} {better} than {b}",
    "b": "{b} {better} than {a}",
    "undecided": "no winner between {a} and {b}",
    "continue": "no verdict yet between {a} and {b}",
}


def format_timer(plan: Plan) -> str:
    """Return a phrase that describes the plan's timer."""
    nouns = ("stages", "stage") if plan.stages else ("items loaded", "placement")
    noun = nouns[plan.protocol == "per-item"]
    return _TIMER_TEMPLATES[plan.protocol].format(plan.seconds_per_item, noun)


def format_rubric(plan: Plan) -> str:
    """Return a phrase that describes the plan's rubric."""
    if plan.stages:
        return f"the stages reached, of {format_list(plan.stages, MAX_POINTS)}"
    return f"the operator's score, from 0 to {plan.max_score}"


def describe_design(plan: Plan) -> Iterator[Diagnostic]:
    """Yield the randomisation and the timer, and whether the study is a rehearsal."""
    if plan.rehearsal:
        yield Diagnostic("station_rehearsal", "This is a rehearsal: the robot was simulated.")
    yield Diagnostic(
        "station_design",
        f"The station ran these in random order within blocks. Its timer was {format_timer(plan)}.",
        values={"protocol": plan.protocol, "seconds_per_item": plan.seconds_per_item},
    )
    if plan.protocol == "per-item":
        message = "Throughput under the per-item timer is not comparable with PhAIL v1.0's."
        yield Diagnostic("station_per_item_timer", message)
    if plan.max_points:
        message = f"The score is {format_rubric(plan)}, divided by {plan.max_points}."
        yield Diagnostic("station_rubric", message, values={"max_points": plan.max_points})
    yield from describe_budget(plan)


def describe_budget(plan: Plan) -> Iterator[Diagnostic]:
    """Yield a warning if the planned test cannot name a winner within the budget."""
    if len(plan.policies) == 1 or plan.rehearsal or can_name_winner(plan):
        return
    budgets = count(plan.budget + 1)
    min_budget = next(b for b in budgets if can_name_winner(replace(plan, budget=b)))
    yield Diagnostic(
        "station_budget_too_small",
        f"A budget of {format_count(plan.budget, 'block')} can never name a winner. A policy "
        f"that wins every block needs {min_budget}. Choose it with {format_command('plan')}.",
        severity="warning",
        values={"budget": plan.budget, "min_budget": min_budget},
    )


def describe_operator_notes(history: History) -> Iterator[Diagnostic]:
    """Yield the operator's notes on the scored runs."""
    if notes := {run.code: run.note for run in history.runs.values() if run.is_scored and run.note}:
        details = format_list(
            (f'{code} ("{note}")' for code, note in notes.items()), _MAX_NOTE_COUNT
        )
        yield Diagnostic("station_notes", f"The operator's notes: {details}.", values=notes)


def describe_verdicts(history: History, decision: Decision) -> Iterator[Diagnostic]:
    """Yield the planned test's verdicts. These name policies: unblind first."""
    plan, tests = history.plan, decision.get_tests()
    if plan.eliminate:
        yield _describe_elimination(plan, decision)
    # The level of a test under elimination is too high to support a claim about one pair.
    for (a, b), test in () if plan.eliminate else tests.items():
        better = "was faster in more blocks" if test.counts_wins else "is better"
        yield Diagnostic(
            "station_verdict",
            f"The planned sequential test on {_format_score(plan, decision)}, after "
            f"{test.pairs:,} of {format_count(plan.budget, 'block')} at alpha {test.alpha:.3g}: "
            f"{_VERDICT_TEMPLATES[test.state].format(a=a, b=b, better=better)}.",
            values={"a": a, "b": b, "state": test.state, "pairs": test.pairs},
        )
    if tests and len(history.scored_slots) < plan.budget * len(plan.policies):
        yield Diagnostic(
            "station_stopped_early",
            "The study stopped before the end of its budget. Only the planned test accounts for "
            "that: other p-values and intervals do not, and a winner's lead is biased upwards.",
        )


def _format_score(plan: Plan, decision: Decision) -> str:
    test = next(iter(decision.get_tests().values()))
    if test.counts_wins:
        return f"{test.metric} (blocks won, not the mean)"
    return plan.score


def _describe_elimination(plan: Plan, decision: Decision) -> Diagnostic:
    survivors = decision.list_survivors()
    eliminated = [policy.name for policy in plan.policies if policy.name not in survivors]
    if len(survivors) == 1:
        verdict = f"{survivors[0]} is the best"
    elif not survivors:
        verdict = "no policy is the best, since each lost to another"
    else:
        is_final = decision.find_next_slot() is None
        verdict = (
            f"{'no winner' if is_final else 'no verdict yet'} among {format_list(survivors, 20)}"
        )
    losers = f" Eliminated, and not ranked: {format_list(eliminated, 20)}." if eliminated else ""
    return Diagnostic(
        "station_elimination",
        f"The planned elimination on {_format_score(plan, decision)}, after "
        f"{decision.count_complete_blocks():,} of {format_count(plan.budget, 'block')} at alpha "
        f"{plan.alpha:g}: {verdict}.{losers}",
        values={"survivors": survivors, "eliminated": eliminated},
    )


def describe_deviations(history: History, decision: Decision) -> Iterator[Diagnostic]:
    """Yield every deviation from the plan. Policies are named only after unblinding."""
    for entry_type, code, title in (
        (Correct, "station_runs_corrected", "Corrected"),
        (Void, "station_runs_voided", "Voided and rescheduled"),
    ):
        if amendments := [a for a in history.amendments if isinstance(a.entry, entry_type)]:
            details = "; ".join(_format_amendment(history, a) for a in amendments)
            run_codes = [amendment.entry.run for amendment in amendments]
            yield Diagnostic(code, f"{title}: {details}.", values={"runs": run_codes})
    yield from _describe_irregular_runs(history)
    if run_counts := history.command_changes:
        details = "; ".join(f"after run {run_count}" for run_count in run_counts)
        message = f"The robot's commands were changed: {details}."
        yield Diagnostic("station_commands_changed", message, values={"after_runs": run_counts})
    if history.unblinding:
        at, reason = history.unblinding
        is_early = decision.find_next_slot() is not None or not all(
            r.is_blind for r in history.runs.values()
        )
        yield Diagnostic(
            "station_unblinded",
            f"Unblinded on {datetime.fromtimestamp(at, UTC):%Y-%m-%d at %H:%M} UTC, "
            f"{'before' if is_early else 'after'} the study was complete"
            + (f' ("{reason}").' if reason else "."),
            values={"is_early": is_early, "reason": reason},
        )


def _describe_irregular_runs(history: History) -> Iterator[Diagnostic]:
    runs = [run for run in history.runs.values() if run.is_scored]
    for code, title, run_codes in (
        ("station_runs_not_blind", "Not blind", [run.code for run in runs if not run.is_blind]),
        (
            "station_runs_resumed",
            "In progress while the station restarted",
            [run.code for run in runs if run.was_resumed],
        ),
        (
            "station_runs_interrupted",
            "Interrupted by a shutdown of the station, and kept",
            [run.code for run in runs if run.end and run.end.cause in ("shutdown", "outage")],
        ),
        (
            "station_runs_stopped_early",
            "Stopped before their timer because a tap was delayed, and kept",
            [run.code for run in runs if run.was_stopped_early],
        ),
    ):
        if run_codes:
            yield Diagnostic(code, f"{title}: {'; '.join(run_codes)}.", values={"runs": run_codes})


def _format_amendment(history: History, amendment: Amendment) -> str:
    entry, previous_result, is_blind = amendment
    parts = [entry.run]
    if not history.is_blind:
        parts.append(f"of {history.runs[entry.run].policy}")
    if previous_result:
        parts.append("from" if isinstance(entry, Correct) else "which was")
        parts.append(_format_result(previous_result))
    if isinstance(entry, Correct):
        parts.append(f"to {_format_result(entry)}")
        for verb, taps in (("removing", entry.removed_taps), ("adding", entry.added_taps)):
            if taps:
                parts.append(f"{verb} {format_count(len(taps), 'tap')}")
    if not is_blind:
        parts.append("after unblinding")
    return f'{" ".join(parts)} ("{entry.reason}")'


def _format_result(result: RunResult) -> str:
    outcome = "policy crash" if result.outcome == "error" else result.outcome
    count = (
        f"{result.count} moved" if result.points is None else format_count(result.count, "point")
    )
    return f"{outcome} with {count}" + (f" [{result.failure_mode}]" if result.failure_mode else "")
