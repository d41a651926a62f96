"""The figures of `compare`."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.compare.verdicts import IS_DECIDED
from robotally.document.figure import Figure
from robotally.document.style import GREY, NAVY
from robotally.presenters.charts.labels import MAX_ROW_COUNT, describe_truncation, join_labels
from robotally.presenters.charts.panels import build_interval_panel
from robotally.presenters.compare.formatting import (
    build_difference_column,
    build_score_column,
    format_title,
)

_VERDICT_LEGEND = {"A real difference": NAVY, "Could be chance": GREY}
_CONTENTION_LEGEND = {"In contention": NAVY, "Worse than the best": GREY}
_MIN_POLICIES_FOR_BEST = 6  # with fewer, the figure of the pairs shows everything


def build_figures(estimate: CompareEstimate) -> Iterator[Figure]:
    """Yield the differences of the pairs and, for many policies, the best among them."""
    yield from _build_difference_figure(estimate)
    yield from _build_best_figure(estimate)


def _build_difference_figure(estimate: CompareEstimate) -> Iterator[Figure]:
    test, margin = estimate.settings.test, estimate.settings.margin
    metric = test.reported_metric
    column = build_difference_column(metric)
    if (pairs := estimate.pairs.drop_nulls(column.name)).is_empty():
        return
    omitted = describe_truncation(pairs.height, MAX_ROW_COUNT, "pairs")
    if omitted and estimate.ranking:
        best = estimate.ranking.frame["name"][0]
        pairs = pairs.sort((pl.col("a") != best) & (pl.col("b") != best), maintain_order=True)
    significant, not_significant = map(pl.lit, _VERDICT_LEGEND)
    pairs = pairs.head(MAX_ROW_COUNT).with_columns(
        _series=pl.when(IS_DECIDED).then(significant).otherwise(not_significant),
        name=pl.format("{} v {}", "a", "b"),
    )
    reference = 0.0
    line = (
        f"Right of the dashed line favours the {'first' if metric.higher_is_better else 'second'}."
    )
    if margin and not margin.is_relative:
        reference = -metric.sign * margin.size
        reference = 100 * math.expm1(reference) if metric.scale == "log" else reference
        line = (
            "The dashed line is the gate's margin; "
            f"{'higher' if metric.higher_is_better else 'lower'} favours the first."
        )
    panel = build_interval_panel(
        "",
        pairs,
        column,
        join_labels(["name", *estimate.runs.by]),
        _VERDICT_LEGEND,
        reference_value=reference,
        series="_series",
        show_legend=True,
    )
    caption = (
        f"A is named first. {line} Lines are {100 * (1 - test.alpha):g}% intervals"
        f"{', which hold for all pairs together' * (pairs.height > 1)}.{omitted}"
    )
    title = f"{format_title(metric)}: the difference in each pair"
    yield Figure("differences", title, caption, [panel], 1, _VERDICT_LEGEND)


def _build_best_figure(estimate: CompareEstimate) -> Iterator[Figure]:
    if not estimate.ranking or not estimate.best or estimate.runs.by:
        return
    ranking, metric = estimate.ranking.frame.drop_nulls("score"), estimate.settings.test.metric
    if ranking.height < _MIN_POLICIES_FOR_BEST:
        return
    contender, worse = map(pl.lit, _CONTENTION_LEGEND)
    limits = estimate.best.frame.select("name", "score_low", "score_high")
    frame = ranking.head(MAX_ROW_COUNT).join(limits, on="name", how="left", maintain_order="left")
    frame = frame.with_columns(_series=pl.when("in_contention").then(contender).otherwise(worse))
    column = replace(build_score_column(metric, "score", format_title(metric)), interval=True)
    panel = build_interval_panel(
        "",
        frame,
        column,
        join_labels(["name"]),
        _CONTENTION_LEGEND,
        series="_series",
        show_legend=True,
    )
    caption = "The interval of the best policy allows for its having been selected as the best."
    caption += describe_truncation(ranking.height, MAX_ROW_COUNT, "policies")
    yield Figure(
        "best", f"{format_title(metric)}: the best policy", caption, [panel], 1, _CONTENTION_LEGEND
    )
