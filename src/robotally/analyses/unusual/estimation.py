"""Screen the successes for outliers in regrasps, jerk and duration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.motion.estimation import MotionEstimate
from robotally.analyses.unusual.traces import TYPICAL_KEY, build_traces
from robotally.core.text import format_count
from robotally.document.formatting import format_number
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, IDENTITY, IS_SUCCESS, KEY
from robotally.kinematics.metrics import METRICS

MIN_BASELINE_SUCCESSES = 5  # for a task to have a typical episode
MIN_RATIO = 1.25  # to the median
MIN_ROBUST_DEVIATIONS = 3.0  # above the median
MAX_TRACED_EPISODES = 6

_TASK_KEYS = ("policy", "suite", "task")
_MAD_TO_STANDARD_DEVIATION = 1.4826


@dataclass(frozen=True, kw_only=True)
class UnusualEstimate(Estimate):
    """Every unusual success, and the traces of the first few beside those of a typical one."""

    unusual_episodes: ResultTable  # the public table `episodes`
    traces: ResultTable | None
    baseline: str | None
    screened_metrics: Sequence[str]
    success_count: int
    has_typical_episode: bool  # whether any task has enough successes to be screened
    units: Mapping[str, str]

    @property
    def result_tables(self) -> dict[str, ResultTable]:
        tables = super().result_tables
        return {"episodes": tables.pop("unusual_episodes"), **tables}


def find_unusual_episodes(
    episodes: Episodes, motion: MotionEstimate, baseline: str | None
) -> UnusualEstimate:
    """Compare each success with those of its policy and task in the condition `baseline`.

    Without a `baseline`, each condition is compared with itself.
    """
    # A metric whose units conflict has no mean in the summary.
    summary = motion.summary.frame.filter(pl.col("successes") > 0)
    metrics = [name for name in motion.units if not summary[name].null_count()]
    jerk_metrics = [name for name in ("jerk_mean", "joint_jerk_mean") if name in metrics]
    screened = [name for name in ("regrasps", *jerk_metrics[:1], "duration_s") if name in metrics]
    successes = motion.measurement.table.filter(IS_SUCCESS).select(
        *IDENTITY, "video", KEY, FILE, *screened
    )
    references = successes.filter(pl.col("condition") == baseline) if baseline else successes
    keys = [*_TASK_KEYS] if baseline else [*_TASK_KEYS, "condition"]

    frame, traces = pl.DataFrame(), None
    outliers = [_find_outliers(successes, references, keys, name) for name in screened]
    if outliers and (frame := _rank_outliers(pl.concat(outliers))).height:
        rate = motion.measurement.method["analysis_rate_hz"]
        traces = build_traces(episodes, frame.head(MAX_TRACED_EPISODES), rate)
    has_enough = references.select((pl.len().over(keys) >= MIN_BASELINE_SUCCESSES).any()).item()
    frame = frame.rename({FILE: "file"}, strict=False).drop(KEY, TYPICAL_KEY, strict=False)
    return UnusualEstimate(
        episodes=episodes,
        unusual_episodes=ResultTable(frame, IDENTITY if frame.width else []),
        traces=traces,
        baseline=baseline,
        screened_metrics=screened,
        success_count=successes.height,
        has_typical_episode=bool(screened and has_enough),
        units=motion.units,
    )


def _find_outliers(
    successes: pl.DataFrame, references: pl.DataFrame, keys: Sequence[str], metric: str
) -> pl.DataFrame:
    """Return the outliers in `metric`, the most extreme first, each with a typical episode."""
    value, median = pl.col(metric), pl.col("median")
    # The typical episode is nearest the median of `metric`, and among ties of the duration.
    distances = [
        (pl.col(name) - pl.col(name).median()).abs()
        for name in dict.fromkeys([metric, "duration_s"])
        if name in references.columns
    ]
    typical_names = {name: f"typical_{name}" for name in ("episode", "condition", "video")}
    typical_names |= {metric: "typical_value", KEY: TYPICAL_KEY, FILE: "typical_file"}
    typical = (
        references.drop_nulls(metric)
        .group_by(keys)
        .agg(
            *(
                pl.col(name).sort_by(*distances, "episode", nulls_last=True).first().alias(alias)
                for name, alias in typical_names.items()
            ),
            median=value.median(),
            _deviation=_MAD_TO_STANDARD_DEVIATION * (value - value.median()).abs().median(),
            _count=pl.len(),
        )
        .filter(pl.col("_count") >= MIN_BASELINE_SUCCESSES)
    )
    is_count = METRICS[metric].scale == "absolute"
    excess = value - median if is_count else value / median
    return (
        successes.join(typical, on=keys)
        .filter(
            value >= (median + 1 if is_count else MIN_RATIO * median),
            value > median + MIN_ROBUST_DEVIATIONS * pl.col("_deviation"),
            excess.is_finite(),
        )
        .sort(-excess, *IDENTITY)
        .select(
            *IDENTITY,
            pl.lit(metric).alias("metric"),
            value.alias("value"),
            median,
            "video",
            *typical_names.values(),
            KEY,
            FILE,
        )
    )


def _rank_outliers(outliers: pl.DataFrame) -> pl.DataFrame:
    """Interleave the metrics, and put other policies, tasks and conditions before repeats."""
    position = pl.int_range(pl.len())
    ranked = (
        outliers.with_columns(_repeat=position.over("metric", *_TASK_KEYS, "condition"))
        .sort("_repeat", maintain_order=True)
        .sort("_repeat", position.over("metric", "policy", "condition"), maintain_order=True)
        .sort(position.over("metric"), maintain_order=True)
        .unique(KEY, keep="first", maintain_order=True)
    )
    reasons = map(_format_reason, ranked.select("metric", "value", "median").iter_rows(named=True))
    ranked = ranked.drop("_repeat").with_row_index("number", 1)
    return ranked.with_columns(reason=pl.Series(list(reasons), dtype=pl.String))


def _format_reason(row: Mapping[str, Any]) -> str:
    if row["metric"] == "regrasps":
        return f"{format_count(int(row['value']), 'regrasp')}, where {row['median']:g} is typical"
    ratio = format_number(row["value"] / row["median"])
    return f"{METRICS[row['metric']].label} {ratio} times the typical"
