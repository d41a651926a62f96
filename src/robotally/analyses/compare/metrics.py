"""The metrics that policies can be compared on, and a gate's margin on each."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_LABELLED
from robotally.kinematics.metrics import METRICS
from robotally.kinematics.spec import MetricSpec
from robotally.stats.noninferiority import Margin
from robotally.stats.sequential_comparison import WINS_SUFFIX
from robotally.stats.stratified import Scale

MTBF = "mtbf_s"
NET_WINS = "share of pairs won less share lost"


@dataclass(frozen=True)
class Metric:
    """What a comparison estimates.

    Attributes:
        name: The name in options and tables; for a column, the column's.
        noun: The name in a sentence.
        source: "outcome" metrics use outcomes, item counts and durations. "motion" metrics are
            measured over successes. A "column" is read from the episode table.
        scale: The scale on which it is estimated.
        higher_is_better: The direction of the score.
        unit: The unit of a difference, and of a gate's margin.
        score_unit: The unit of a score, if it is written after the number.
    """

    name: str
    noun: str
    source: Literal["outcome", "motion", "column"]
    scale: Scale
    higher_is_better: bool
    unit: str
    score_unit: str = ""

    @property
    def sign(self) -> int:
        """A difference times this is A's advantage."""
        return 1 if self.higher_is_better else -1

    @property
    def counts_wins(self) -> bool:
        """Whether only the winner of each pair counts."""
        return self.unit == NET_WINS

    def convert_to_wins(self) -> Self:
        """Return the metric whose score is the share of pairs won on this one."""
        return replace(self, scale="share", higher_is_better=True, unit=NET_WINS, score_unit="")


def _describe_motion(spec: MetricSpec) -> Metric:
    if spec.scale == "ratio" and spec.sign > 0:
        score_unit = "s" if spec.name == "duration_s" else ""
        return Metric(spec.name, spec.noun, "motion", "log", False, "log ratio", score_unit)
    unit = "share" if spec.is_share else spec.name
    return Metric(spec.name, spec.noun, "motion", "plain", spec.direction == "higher", unit)


_UPH_UNIT = "units per hour"
_BUILT_IN_METRICS = {
    metric.name: metric
    for metric in [
        Metric("success", "success rate", "outcome", "share", True, "share"),
        Metric("completion", "completion", "outcome", "share", True, "share"),
        Metric("uph", "throughput", "outcome", "rate", True, _UPH_UNIT, _UPH_UNIT),
        Metric("time_to_success", "time to success", "outcome", "share", False, "s", "s"),
        Metric(MTBF, "time between failures", "outcome", "plain", True, "s", "s"),
        Metric("score", "mean score", "column", "share", True, "share"),
        *(_describe_motion(spec) for spec in METRICS.values() if spec.direction),
    ]
}


def resolve_metric(
    name: str | None, episodes: Episodes | None = None, lower_is_better: bool = False
) -> Metric:
    """Return the built-in metric `name`, or else the mean of the column `name` of `episodes`.

    The default is completion for runs of several items, else success, else `score`.
    """
    key = "_".join((name or _choose_default(episodes)).casefold().replace("-", " ").split())
    if (metric := _BUILT_IN_METRICS.get(key)) and not _is_shadowed(metric, episodes):
        if lower_is_better and metric.higher_is_better:
            raise InputError(
                f"{format_option_name('lower_is_better')} applies to a column of your own, and "
                f"higher values of {metric.name} are better.",
                code="fixed_direction",
            )
        return metric
    try:
        column = episodes.resolve_column(name) if episodes is not None and name else None
    except InputError:
        column = None
    if column is None:
        raise InputError(
            f"There is no metric or column {name!r}.",
            f"Name a numeric column, or one of {format_list(_BUILT_IN_METRICS, 30)}.",
            code="unknown_metric",
            values={"metric": name},
        )
    if (
        column in _BUILT_IN_METRICS and not metric
    ):  # `name` is the file's header for a built-in field
        return resolve_metric(column, None, lower_is_better)
    higher_is_better = not lower_is_better and (metric is None or metric.higher_is_better)
    return Metric(column, column, "column", "plain", higher_is_better, column)


def split_wins_suffix(name: str | None) -> tuple[str | None, bool]:
    """Return the metric behind a name such as "uph_wins", and whether it had the suffix."""
    stem = (name or "").strip().casefold().replace("-", "_").removesuffix(WINS_SUFFIX)
    has_suffix = stem in _BUILT_IN_METRICS and len(stem) < len((name or "").strip())
    return (stem, True) if has_suffix else (name, False)


def parse_margin(margin: float | str, metric: Metric) -> Margin:
    """Parse `not_worse_by`. For a share or a ratio "5%" is 0.05; otherwise it is relative to B."""
    text, is_fraction = str(margin).strip(), metric.unit in ("share", "log ratio")
    can_be_relative = bool(metric.score_unit) and not is_fraction
    if metric.unit == "share":
        remedy = "Give a share under 1: 0.05 or 5% allows 5 points."
    elif is_fraction:
        remedy = f"Give a fraction under 1: 0.1 or 10% allows 10% more {metric.noun}."
    else:
        remedy = (
            f"Give 0 or more, in {metric.unit}{', or a percentage such as 5%' * can_be_relative}."
        )
    is_percentage = text.endswith("%") and (is_fraction or can_be_relative)
    try:
        size = float(text[:-1]) / 100 if is_percentage else float(text)
    except ValueError:
        size = math.nan
    if not 0 <= size < (1 if is_fraction or is_percentage else math.inf):
        cause = (
            f"{format_option_name('not_worse_by')} is {text}, which is no margin for {metric.noun}."
        )
        raise InputError(cause, remedy, code="invalid_margin")
    size = math.log1p(size) if metric.scale == "log" else size
    return Margin(size, is_percentage and can_be_relative)


def _is_shadowed(metric: Metric, episodes: Episodes | None) -> bool:
    """Return whether a column has the name of a motion metric that cannot be measured."""
    if episodes is None or metric.source != "motion" or not METRICS[metric.name].signals:
        return False
    return metric.name in episodes.table.columns and not any(s.signals for s in episodes.sources)


def _choose_default(episodes: Episodes | None) -> str:
    table = pl.DataFrame() if episodes is None else episodes.table
    if table.is_empty():
        return "success"
    if (table["items_total"] > 1).any() and table["items_moved"].count():
        return "completion"
    has_scores = "score" in table.columns and table["score"].count()
    return "score" if has_scores and not table.select(IS_LABELLED.any()).item() else "success"
