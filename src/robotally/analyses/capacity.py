"""The stations and operators that a target rate needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.throughput.estimation import estimate_throughput
from robotally.analyses.throughput.runs import TIMER, select_scorable
from robotally.analyses.throughput.weights import Weights, resolve_class_weights
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.staffing import MAX_STATION_COUNT, Fleet

_COUNT_COLUMNS = (
    "stations", "stations_high", "operators", "operators_high", "fewest_operators",
    "stations_for_fewest_operators",
)  # fmt: skip
_RATE_COLUMNS = ("achieved_uph", "operator_utilization", "assists_per_shift")


@dataclass(frozen=True)
class Demand:
    """The target, and what the operators do."""

    target_uph: float
    reset_seconds: float  # after every run
    recovery_seconds: float  # in addition, after a run that did not succeed
    shift_hours: float
    operator_count: int | None  # a fixed number of operators

    def __post_init__(self) -> None:
        for name, value, may_be_zero in [
            ("target_uph", self.target_uph, False),
            ("reset_seconds", self.reset_seconds, True),
            ("recovery_seconds", self.recovery_seconds, True),
            ("shift_hours", self.shift_hours, False),
            ("operators", 1 if self.operator_count is None else self.operator_count, False),
        ]:
            if not (0 < value < 1e12 or (may_be_zero and value == 0)):
                expected = "a non-negative" if may_be_zero else "a positive"
                cause = f"{format_option_name(name)} must be {expected} number, got {value}."
                raise InputError(cause, code="invalid_option", values={"option": name})


@dataclass(frozen=True, kw_only=True)
class CapacityEstimate(Estimate):
    """One row for each policy and serving arrangement, within each value of the `by` fields."""

    capacity: ResultTable
    demand: Demand
    class_weights: Mapping[str, float]
    design: DesignSummary


def estimate_capacity(
    episodes: Episodes,
    *,
    target_uph: float,
    weights: Weights = None,
    reset_seconds: float = 0.0,
    recovery_seconds: float = 0.0,
    shift_hours: float = 8.0,
    operators: int | None = None,
    by: str | Sequence[str] = (),
) -> CapacityEstimate:
    """Find the fewest stations that reach `target_uph`, then the fewest operators for them."""
    demand = Demand(target_uph, reset_seconds, recovery_seconds, shift_hours, operators)
    episodes = select_scorable(episodes)
    classes = episodes.table["task"].unique().sort()
    class_weights = resolve_class_weights(weights, classes) or dict.fromkeys(
        classes, 1 / len(classes)
    )
    # A station's rate is the flow of the mix when each run includes the service after it.
    service = reset_seconds + recovery_seconds * (~IS_SUCCESS).cast(pl.Float64)
    table = episodes.table.with_columns(
        _run_seconds="duration_s",
        _service_seconds=service,
        duration_s=pl.col("duration_s") + service,
        time_limit_s=TIMER + reset_seconds + recovery_seconds,
    )
    throughput = estimate_throughput(replace(episodes, table=table), by=by, weights=class_weights)
    leaderboard, keys = throughput.leaderboard
    weight = pl.col("task").replace_strict(class_weights, default=0.0)
    runs = throughput.episodes.table.filter(weight > 0).with_columns(
        _frequency=weight / pl.col("items_moved").sum().over(*dict.fromkeys([*keys, "task"]))
    )
    runs_by_key = runs.partition_by(keys, as_dict=True)
    rows = [
        _size_fleet(runs_by_key.get(tuple(row[key] for key in keys)), row, demand)
        for row in leaderboard.iter_rows(named=True)
    ]
    schema = dict.fromkeys(_COUNT_COLUMNS, pl.Int64) | dict.fromkeys(_RATE_COLUMNS, pl.Float64)
    station_seconds = 3600 * shift_hours * target_uph
    capacity = leaderboard.select(
        *keys,
        "runs",
        station_uph="mix_uph",
        station_uph_low="mix_uph_low",
        station_uph_high="mix_uph_high",
        interventions_per_shift=pl.when(pl.col("mix_uph") > 0).then(
            (station_seconds / pl.col("mix_uph") / pl.col("mix_mtbf_s")).fill_null(0)
        ),
        interventions_per_shift_high=station_seconds
        / pl.col("mix_uph_low")
        / pl.col("mix_mtbf_s_low"),
        missing_classes="missing_classes",
    ).hstack(pl.DataFrame(rows, schema))
    if not capacity["stations"].count():
        raise _build_unreachable_error(capacity, demand)
    capacity = capacity.sort("station_uph", descending=True, nulls_last=True, maintain_order=True)
    return CapacityEstimate(
        episodes=episodes,
        capacity=ResultTable(capacity, keys),
        demand=demand,
        class_weights=class_weights,
        design=throughput.design,
    )


def _size_fleet(
    runs: pl.DataFrame | None, row: Mapping[str, Any], demand: Demand
) -> dict[str, Any]:
    """Return the counts for the leaderboard row `row`; none if it cannot produce the mix."""
    result: dict[str, Any] = dict.fromkeys((*_COUNT_COLUMNS, *_RATE_COLUMNS))
    if runs is None or not row["mix_uph"] or not math.isfinite(row["mix_uph"]):
        return result
    columns = runs.select("_run_seconds", "_service_seconds", "_frequency").cast(pl.Float64)
    fleet = Fleet(*(column.to_numpy() for column in columns))
    target = demand.target_uph
    targets = {"": target}
    if row["mix_uph_low"]:
        # At the cautious limit, the same runs yield proportionally fewer items.
        targets["_high"] = target * row["mix_uph"] / row["mix_uph_low"]
    for suffix, rate in targets.items():
        result[f"stations{suffix}"] = stations = fleet.count_stations(rate, demand.operator_count)
        if stations and fleet.service_per_item:
            result[f"operators{suffix}"] = demand.operator_count or fleet.count_operators(
                rate, stations
            )
    if stations := result["stations"]:
        operators = result["operators"]
        result["achieved_uph"] = fleet.compute_uph(stations, operators or stations)
        if runs["assists"].count():
            assists_per_item = np.dot(runs["_frequency"], runs["assists"].fill_null(0))
            result["assists_per_shift"] = assists_per_item * target * demand.shift_hours
        if operators:
            workload = target * fleet.service_per_item / 3600
            result["operator_utilization"] = workload / operators
            for count in range(math.floor(workload) + 1, operators):
                if more_stations := fleet.count_stations(target, count):
                    result["fewest_operators"] = count
                    result["stations_for_fewest_operators"] = more_stations
                    break
    return result


def _build_unreachable_error(capacity: pl.DataFrame, demand: Demand) -> InputError:
    cause = "each policy lacks a class of the mix, or never moved an item of one"
    remedy = f"Add runs of that class, or omit it from {format_option_name('weights')}."
    if (capacity["station_uph"] > 0).any():
        cause, remedy = f"it needs more than {MAX_STATION_COUNT:,} stations", "Lower the target."
        if demand.operator_count:
            cause = f"{demand.operator_count:,} operators cannot serve that many runs"
            remedy = f"Raise or omit {format_option_name('operators')}, or lower the target."
    message = f"No policy can reach {demand.target_uph:,g} units per hour: {cause}."
    return InputError(message, remedy, code="unreachable_target")
