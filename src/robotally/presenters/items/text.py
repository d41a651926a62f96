"""The findings of `items`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.estimate import TIE_SIGNIFICANT_DIGITS
from robotally.analyses.items.estimation import ItemsEstimate
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_number, format_value
from robotally.document.model import Finding
from robotally.presenters.design import format_split_prefix
from robotally.presenters.items.tables import HRT_COLUMN, RELIABILITY_COLUMN, format_item_limit

_MAX_FINDING_COUNT = 4
_ALPHA = 0.05


def build_findings(estimate: ItemsEstimate) -> list[str]:
    """State the fastest policy of each split, then the results of the curve tests."""
    by, scores = estimate.runs.by, (estimate.shared or estimate.items).frame.drop_nulls("rmst_s")
    candidates = scores.filter(pl.col("name").ne_missing(estimate.reference))
    ranked = (candidates if candidates.height else scores).sort("rmst_s", maintain_order=True)
    splits = ranked.partition_by(by) if by else [ranked] * bool(ranked.height)
    leaders: list[str] = [
        Finding(
            format_split_prefix(split.row(0, named=True), by) + _describe_leader(split, estimate),
            {key: split[key][0] for key in (*by, "policy")},
        )
        for split in splits[:_MAX_FINDING_COUNT]
    ] or ["No policy can be scored on every class, and they share none; see each class."]
    return [*leaders, *_describe_tests(estimate)]


def _describe_leader(ranked: pl.DataFrame, estimate: ItemsEstimate) -> str:
    row, rmst = ranked.row(0, named=True), ranked["rmst_s"].round_sig_figs(TIE_SIGNIFICANT_DIGITS)
    scope = ""
    if estimate.shared:
        scope = f" on the {format_count(row['classes'], 'class', 'classes')} that all share"
    tied, time = ranked["name"].filter(rmst == rmst[0]), f"{format_number(row['rmst_s'])} s"
    if row["rmst_s"] >= estimate.horizon:
        verb = "has" if len(tied) == 1 else "have"
        return f"{format_list(tied)} {verb} no success before {estimate.horizon:g} s{scope}."
    if len(tied) > 1:
        return f"{format_list(tied)} tie on mean time to success{scope}, at {time}."
    sentence = f"{row['name']} has a mean time to success{scope} of {time}"
    if ranked.height > 1:
        sentence = f"{row['name']} has the shortest mean time to success{scope}: {time}"
    if not estimate.is_single_goal:  # unlike units per hour, it penalises a drop heavily
        sentence += f" an attempt, with a drop counted as {estimate.horizon:g} s"
    if row["hrt"] is not None and row["name"] != estimate.reference:
        sentence += (
            f"; that is {format_value(row['hrt'], HRT_COLUMN)} of {estimate.reference}'s throughput"
        )
    share = format_value(row["reliability"], RELIABILITY_COLUMN)
    reliability = f"places {share} of items"
    if estimate.is_single_goal:
        reliability = f"succeeds in {share} of episodes"
    speed = row["speed_per_min"]
    pace = "" if speed is None else f", at {format_number(speed)} a minute"
    return f"{sentence}. It {reliability}{format_item_limit(estimate)}{pace}."


def _describe_tests(estimate: ItemsEstimate) -> Iterator[str]:
    tests, by = estimate.tests.frame, estimate.runs.by
    unresolved = tests.filter(pl.col("p_adjusted") >= _ALPHA)
    if unresolved.height:
        rows = unresolved.iter_rows(named=True)
        pairs = format_list((f"{format_split_prefix(r, by)}{r['a']} v {r['b']}" for r in rows), 4)
        others = " Every other tested pair differs." * (unresolved.height < tests.height)
        yield f"The curves do not differ significantly for {pairs}.{others}"
    elif tests.height > 1:
        yield "Every tested pair of time-to-success curves differs significantly."
    elif tests.height:
        yield "The two time-to-success curves differ significantly."
    for row in tests.filter("crosses").head(_MAX_FINDING_COUNT).iter_rows(named=True):
        later_leader = row["b"] if row["leads_first"] == row["a"] else row["a"]
        verb = "cross" if row["p_adjusted"] < _ALPHA else "may cross"
        yield (
            f"{format_split_prefix(row, by)}The curves of {row['a']} and {row['b']} {verb}: "
            f"{row['leads_first']} is ahead until about {row['crosses_at_s']:.3g} s and "
            f"{later_leader} after, so which is better depends on the time limit."
        )
