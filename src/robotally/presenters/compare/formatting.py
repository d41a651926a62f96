"""How the scores, differences and margins of a metric are written."""

import math

from robotally.analyses.compare.metrics import Metric
from robotally.document.formatting import format_value
from robotally.document.tables import Column
from robotally.stats.noninferiority import Margin


def build_score_column(metric: Metric, name: str = "score", label: str = "") -> Column:
    """Return the column that shows a score."""
    if metric.unit == "share" or metric.counts_wins:
        return Column(name, label, "share")
    return Column(name, label, "number", 1 if metric.source == "outcome" else None)


def build_difference_column(metric: Metric) -> Column:
    """Return the column that shows a difference, with its interval."""
    if metric.scale == "log":
        return Column("change_pct", "A over B", "change", interval=True)
    if metric.unit == "share" or metric.counts_wins:
        return Column("difference", "A − B, points", "points", interval=True)
    digits = {"outcome": 1, "motion": 2, "column": None}[metric.source]
    return Column("difference", "A − B", "signed", digits, interval=True)


def format_title(metric: Metric) -> str:
    """Return the metric as a heading, with the unit of its score."""
    if metric.counts_wins:
        return f"Pairs won on {metric.noun}"
    return (
        metric.noun[0].upper()
        + metric.noun[1:]
        + f", {metric.score_unit}" * bool(metric.score_unit)
    )


def format_score(metric: Metric, score: float) -> str:
    """Return a score without its unit."""
    return format_value(score, build_score_column(metric))


def format_difference(metric: Metric, difference: float) -> str:
    """Return a difference without its unit. A log ratio is written as a percentage."""
    value = 100 * math.expm1(min(difference, 100)) if metric.scale == "log" else difference
    return format_value(value, build_difference_column(metric))


def format_difference_unit(metric: Metric) -> str:
    """Return the unit that follows a difference, with a leading space."""
    if metric.unit == "share" or metric.counts_wins:
        return " points"
    return f" {metric.unit}" if metric.source == "outcome" else ""


def format_margin(metric: Metric, margin: Margin) -> str:
    """Return a gate's margin with its unit."""
    if margin.is_relative or metric.scale == "log":
        return f"{100 * (margin.size if margin.is_relative else math.expm1(margin.size)):.4g}%"
    size = margin.size * (100 if metric.unit == "share" else 1)
    return f"{size:.4g}{format_difference_unit(metric)}"
