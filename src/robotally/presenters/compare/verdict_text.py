"""The sentences about one pair of policies."""

from collections.abc import Iterator, Mapping
from typing import Any

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.compare.metrics import Metric
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_count
from robotally.presenters.compare.formatting import (
    format_difference,
    format_difference_unit,
    format_score,
)
from robotally.presenters.design import format_split_prefix

type Row = Mapping[str, Any]


def describe_pair(row: Row, estimate: CompareEstimate) -> str:
    """State the verdict of a row of `estimate.pairs`, what it depends on, and what to do next."""
    metric, a, b = estimate.settings.test.reported_metric, row["a"], row["b"]
    prefix = format_split_prefix(row, estimate.runs.by)
    if row["verdict"] == "not_comparable":
        remedy = " Run both under one timer." if row["reason"] == row["_conflict"] else ""
        if row["_max_steps"] is not None:
            remedy = (
                f" Score both by the shorter with {format_options(max_steps=row['_max_steps'])}."
            )
        return f"{prefix}{a} and {b} cannot be compared on {metric.noun}: {row['reason']}.{remedy}"
    first = "b" if row["verdict"] == "b" else "a"
    evidence = format_evidence(row, estimate, first)
    claim = f"is better on {metric.noun}"
    if metric.counts_wins:
        is_speed = metric.name in ("uph", "time_to_success", "duration_s")
        claim = "is faster in more pairs" if is_speed else f"wins more pairs on {metric.noun}"
    if row["verdict"] != "unresolved":
        winner, loser = (a, b) if first == "a" else (b, a)
        sentence = f"{winner} is better than {loser} on {metric.noun}"
        if metric.counts_wins:
            sentence = f"{winner} {claim} than {loser}"
        if row.get("depends_on_errors"):
            sentence += ", but only with harness errors counted as failures"
        sentence += f": {evidence}."
    elif row["difference_low"] is None:
        is_too_small = min(row["runs_a"], row["runs_b"]) < 2 or row["pairs"] == 1
        cause = "one run or start gives no interval" if is_too_small else "the values never vary"
        sentence = f"There is no verdict on {a} against {b}: {cause}. On {metric.noun}: {evidence}."
    else:
        sentence = f"These runs do not settle whether {a} or {b} {claim}: {evidence}."
    return " ".join([prefix + sentence, *_describe_caveats(row, estimate)])


def format_evidence(row: Row, estimate: CompareEstimate, first: str) -> str:
    """Return the two scores and their difference, with side `first` ("a" or "b") first."""
    test = estimate.settings.test
    metric, scores = test.reported_metric, [row["score_a"], row["score_b"]]
    scores = scores if first == "a" else scores[::-1]
    if metric.counts_wins:
        won, lost = (round(score * row["pairs"]) for score in scores)
        text = f"{row[first]} won {format_count(won, 'pair')} and lost {lost:,}"
    elif None in scores:  # a time between failures, with no failure
        texts = ("no failure" if s is None else f"{format_score(metric, s)} s" for s in scores)
        return " against ".join(texts)
    elif estimate.horizon and max(scores) >= estimate.horizon:
        text = " against ".join(
            "no success" if score >= estimate.horizon else f"{format_score(metric, score)} s"
            for score in scores
        )
        text += f" (a failure counts as {estimate.horizon:g} s)"
    else:
        text = " against ".join(format_score(metric, score) for score in scores)
        text = f"{text} {metric.score_unit}".rstrip()
    if row["difference_low"] is None:
        return text
    sign = 1 if first == "a" else -1
    size = format_difference(metric, sign * row["difference"]) + format_difference_unit(metric)
    limits = _format_limits(metric, sign * row["difference_low"], sign * row["difference_high"])
    return f"{text}, a difference of {size} ({100 * (1 - test.alpha):g}% interval {limits})"


def _format_limits(metric: Metric, *limits: float) -> str:
    return " to ".join(format_difference(metric, limit) for limit in sorted(limits))


def _describe_caveats(row: Row, estimate: CompareEstimate) -> Iterator[str]:
    if row.get("depends_on_errors"):
        other = row["verdict_without_errors"]
        outcome = {
            "unresolved": "the difference is not significant",
            "not_comparable": "they cannot be compared",
        }
        yield f"Without the harness errors, {outcome.get(other) or f'{row[other]} is better'}."
    if row.get("survives_selection") is False:
        yield (
            "The difference among successes is significant, but the policies succeed at different "
            "rates, and survivorship bias could explain it (Lee bounds)."
        )
    if "state" in row:
        yield from _describe_sequential_state(row)
    elif row["verdict"] == "unresolved" and row["difference"] == 0 and not estimate.gate_outcome:
        yield "They scored the same; four times the runs would halve the interval."
    elif row["more_runs"] is not None and not estimate.gate_outcome:
        yield (
            f"If the difference is as large as estimated, about "
            f"{format_count(row['more_runs'], 'more run')} of each would settle it."
        )
    if row["serving_a"] != row["serving_b"]:
        a, b = (row[f"serving_{side}"] or "not stated" for side in "ab")
        yield (
            f"Their serving arrangements differ ({a} against {b}), so this compares the whole "
            "systems, not the policies alone."
        )
    if row.get("_winner_succeeds_less"):
        yield (
            f"But it succeeds less often, and a failure counts as only {estimate.horizon:g} s: "
            f"compare success too, or raise {format_option_name('horizon')}."
        )


def _describe_sequential_state(row: Row) -> Iterator[str]:
    used = f"{row['pairs']:,} of the {format_count(row['max_pairs'], 'pair')} budgeted"
    match row["state"]:
        case "continue":
            yield f"Keep going: the test has used {used}."
        case "undecided":
            yield f"Stop: after {used}, no winner is in reach. That does not make them equal."
        case "inconclusive":
            yield f"Stop: after {used}, a pass is out of reach."
        case _:
            yield f"Stop: that took {used}. An early stop tends to overstate the difference."
    if row["_is_order_fixed"]:
        yield (
            "The same policy ran first in every pair, so drift or warm-up could explain a "
            "difference; randomize the order."
        )
    if row["classes"] < row["_paired_class_count"]:
        yield (
            f"It stopped having seen only {row['classes']:,} of the "
            f"{row['_paired_class_count']:,} classes."
        )
