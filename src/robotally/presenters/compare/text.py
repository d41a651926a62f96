"""The findings of `compare`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.compare.gate import GateOutcome
from robotally.analyses.compare.verdicts import IS_DECIDED
from robotally.analyses.grouping import get_field_name
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_count, format_list
from robotally.presenters.compare.formatting import format_margin, format_score
from robotally.presenters.compare.verdict_text import describe_pair, format_evidence
from robotally.presenters.design import format_split_prefix
from robotally.stats.noninferiority import Margin

MAX_PAIR_SENTENCE_COUNT = 4


def build_findings(estimate: CompareEstimate) -> list[str]:
    """State the gate or the leader, then the pairs that matter most."""
    pairs, findings = estimate.pairs, []
    closing: list[str] = []
    if (gate := estimate.gate_outcome) and estimate.settings.margin:
        findings.append(_describe_gate(estimate, gate, estimate.settings.margin))
        statuses = gate.rows.select("_a", "_b", "status")
        pairs = pairs.join(statuses, on=["_a", "_b"], maintain_order="left")
        pairs = pairs.sort(pl.col("status") != "worse", "passed", maintain_order=True)
    elif estimate.ranking and pairs.height > 1 and not estimate.runs.by:
        names = estimate.ranking.frame["name"]
        findings.append(_describe_leader(estimate, estimate.ranking.frame))
        closing += _describe_best(estimate)
        a, b = (pl.col(side).replace_strict(names, range(len(names))) for side in "ab")
        pairs = pairs.sort((a - b).abs(), a + b, maintain_order=True)
        # Adjacent ranks, and any verdict that depends on errors.
        is_shown = (a - b).abs() == 1
        if "depends_on_errors" in pairs.columns:
            pairs = pairs.sort("depends_on_errors", descending=True, maintain_order=True)
            is_shown |= pl.col("depends_on_errors")
        pairs = pairs.filter(is_shown).head(MAX_PAIR_SENTENCE_COUNT)
    else:
        pairs = pairs.sort(~IS_DECIDED, maintain_order=True)
    findings += [
        describe_pair(row, estimate) for row in pairs.head(MAX_PAIR_SENTENCE_COUNT).to_dicts()
    ]
    if (omitted := pairs.height - MAX_PAIR_SENTENCE_COUNT) > 0:
        findings.append(f"The table has {format_count(omitted, 'more pair')}.")
    return [*findings, *closing]


def _describe_leader(estimate: CompareEstimate, ranking: pl.DataFrame) -> str:
    if ranking["score"][0] is None:
        return "No class is shared by every policy, so there are verdicts but no ranking."
    noun, leaders = estimate.settings.test.metric.noun, ranking.filter(rank=1)["name"]
    opening, best = f"Of {ranking.height:,} policies,", leaders[0]
    pairs = estimate.pairs.with_columns(rival=pl.when(a=best).then("b").when(b=best).then("a"))
    is_won = pl.col("verdict") == pl.when(a=best).then(pl.lit("a")).otherwise(pl.lit("b"))
    pairs = pairs.drop_nulls("rival")
    if len(leaders) > 1:
        sentence = f"{opening} {format_list(leaders)} tie for first on {noun}."
    elif len(rivals := pairs.remove(is_won)["rival"]):
        sentence = (
            f"{opening} {best} has the best {noun}, but is not shown to be better than "
            f"{format_list(rivals)}."
        )
    else:
        sentence = f"{opening} {best} has the best {noun}, and is better than each of the others."
    if (repeated := estimate.without_errors) and repeated.ranking:
        others = repeated.ranking.frame.filter(rank=1)["name"]
        if len(others) and set(others) != set(leaders):
            verb = "ranks" if len(others) == 1 else "rank"
            return (
                f"{sentence} That depends on harness errors: without them {format_list(others)} "
                f"{verb} first."
            )
    if "depends_on_errors" in pairs.columns and pairs["depends_on_errors"].any():
        return f"{sentence} That depends on counting harness errors as failures."
    return sentence


def _describe_best(estimate: CompareEstimate) -> Iterator[str]:
    rows = (
        estimate.best.frame.drop_nulls("score_low").remove("tied")
        if estimate.best
        else pl.DataFrame()
    )
    test = estimate.settings.test
    for row in rows.head(1).to_dicts():
        if row["contenders"] < 2:
            return
        score, low, high = (
            format_score(test.metric, row[f"score{s}"]) for s in ("", "_low", "_high")
        )
        unit = f" {test.metric.score_unit}".rstrip()
        sentence = (
            f"The best of several scores is biased by its selection: {row['name']}'s {score}{unit} "
            f"has a {100 * (1 - test.alpha):g}% interval of {low} to {high} after allowing for "
            "that, "
            f"and {row['contenders']:,} policies are still in contention."
        )
        if count := row["confirmation_runs"]:
            sentence += (
                f" About {format_count(count, 'fresh run')} each of it and the runner-up would "
                "confirm its lead, if that is as large as estimated."
            )
        yield sentence


def _describe_gate(estimate: CompareEstimate, gate: GateOutcome, margin: Margin) -> str:
    settings, size = estimate.settings, format_margin(estimate.settings.test.metric, margin)
    noun, new = settings.test.metric.noun, settings.names[0]
    if gate.status == "passed":
        others = format_list(gate.rows["b"].unique(maintain_order=True))
        sentence = f"Gate passed: on {noun}, {new} is not worse than {others} by {size}."
    elif gate.status == "worse":
        sentence = f"Gate failed: {_describe_regression(estimate, gate, size)}"
    else:
        opening = (
            "Gate inconclusive" if settings.fail_on == "worse" else "Gate failed (inconclusive)"
        )
        sentence = f"{opening}: {_describe_inconclusive(estimate, gate, size)}"
    repeated = estimate.without_errors.gate_outcome if estimate.without_errors else None
    if repeated and repeated.status != gate.status:
        sentence += (
            f" That depends on harness errors: without them the status is {repeated.status}."
        )
    return sentence


def _describe_regression(estimate: CompareEstimate, gate: GateOutcome, size: str) -> str:
    metric, by = estimate.settings.test.metric, estimate.runs.by
    if gate.pooled_regression is not None:
        row = gate.pooled_regression.row(0, named=True)
        return (
            f"over every {format_list(map(get_field_name, by))} together, {row['a']} is worse than "
            f"{row['b']} on {metric.noun}: {format_evidence(row, estimate, 'a')}."
        )
    best_case = metric.sign * pl.col("difference_high" if metric.sign > 0 else "difference_low")
    rows = gate.rows.filter(status="worse").with_columns(_exceeds=best_case < -pl.col("margin"))
    row = rows.sort(best_case, maintain_order=True).row(0, named=True)
    amount = f"over {size} worse" if row["_exceeds"] else "worse"
    sentence = f"{row['a']} is {amount} than {row['b']} on {metric.noun}"
    if by:
        splits = (
            format_split_prefix(r, by).removesuffix(": ")
            for r in rows.filter(b=row["b"], _exceeds=row["_exceeds"]).to_dicts()
        )
        sentence += f" ({format_list(splits)})"
    return f"{sentence}." if row["_exceeds"] else f"{sentence}, possibly by more than {size}."


def _describe_inconclusive(estimate: CompareEstimate, gate: GateOutcome, size: str) -> str:
    by, failed = estimate.runs.by, gate.rows.remove("passed")
    if failed.is_empty():
        return f"some {format_list(map(get_field_name, by))} lacks one of the policies."
    # More runs resolve only the cause "interval", so any other cause is stated first.
    row = failed.sort(pl.col("cause") == "interval", maintain_order=True).row(0, named=True)
    new, others = row["a"], format_list(failed["b"].unique(maintain_order=True))
    if row["cause"] == "not_comparable":
        return f"{new} cannot be compared with {row['b']}."
    if row["cause"] == "missing_classes":
        classes = format_count(row["_missing_class_count"], "class", "classes")
        problem = "has no pair yet" if "state" in row else "cannot be scored"
        option = format_options(where={"task": Placeholder("NAME")})
        return (
            f"{new} {problem} on {classes} that {row['b']} has. {option} limits the gate to some."
        )
    if row["cause"] == "unscored_runs":
        return (
            f"{new} has {format_count(row['_unscored_count'], 'run')} with no outcome or count. "
            f"Counted as failed, that could make it worse than {row['b']} by {size}."
        )
    noun = estimate.settings.test.metric.noun
    sentence = f"these runs do not rule out {new} being worse than {others} by {size} on {noun}."
    if "state" in row or row["difference_low"] is None:
        return sentence
    if failed["more_runs"].null_count():
        return f"{sentence} More runs would pass only if the difference is smaller than estimated."
    count = format_count(max(failed["more_runs"]), "more run")
    scope = f" for each {format_list(map(get_field_name, by))}" if by else ""
    return f"{sentence} If the difference is as estimated, about {count} of each{scope} would pass."
