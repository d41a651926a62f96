"""Turn success rates or pilot episodes into the samples that a plan simulates from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.compare.metrics import Metric
from robotally.analyses.compare.observations import (
    RUN_TIME_LIMIT,
    VALUE,
    build_terms,
    observe_runs,
)
from robotally.analyses.design import Pairing, has_enough_pairs
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.groups import get_group_values, sum_by_group
from robotally.stats.pilot import Pilot
from robotally.stats.sample_size import PilotTerms
from robotally.stats.sequential import compute_run_scores
from robotally.stats.stratified import RatioTerms

_MAX_NEIGHBOUR_COUNT = 3
_MAX_PAIR_COUNT = 50
_RUN_COUNT_FOR_RATE = 10_000


@dataclass(frozen=True)
class PilotSample:
    """Two policies' runs on one metric."""

    labels: dict[str, Any]  # the split, `a`, `b`, and the pair's index `_pair`
    terms: PilotTerms
    scores: tuple[Floats, Floats]  # each run's score in a `SequentialTest`
    pair_seconds: float  # NaN if unknown
    design_effect: float = 1


class PairSelection(NamedTuple):
    """The pairs of policies that are planned for."""

    pairs: pl.DataFrame  # rows of `CompareEstimate.pairs`
    incomparable: pl.DataFrame
    is_truncated: bool  # only the top neighbours in the ranking were selected


def create_rate_sample(rate_a: float, rate_b: float) -> PilotSample:
    """Return a pilot so large that it has exactly these success rates."""
    group, index = np.zeros(_RUN_COUNT_FOR_RATE, np.int64), np.arange(_RUN_COUNT_FOR_RATE)
    a, b = ((index < round(rate * len(index))).astype(float) for rate in (rate_a, rate_b))
    pilot = Pilot(group, group, group[:1])
    terms = PilotTerms(pilot, RatioTerms.from_arrays(a), RatioTerms.from_arrays(b), "share", True)
    return PilotSample({"a": "A", "b": "B", "_pair": 0}, terms, (a, b), np.nan)


def select_pairs(pilot: CompareEstimate, is_gate: bool) -> PairSelection:
    """Select the pairs of the named policies, or else the top neighbours in the ranking."""
    names, pairs = pilot.settings.names, pilot.pairs
    pairs = pairs.filter(a=names[0]) if is_gate else pairs
    incomparable, pairs = pairs.drop_nulls("reason"), pairs.filter(pl.col("reason").is_null())
    if pairs.is_empty():
        a, b, reason = incomparable.select("a", "b", "reason").row(0)
        cause = f"{a} and {b} cannot be compared: {reason}."
        raise InputError(cause, "A plan needs a comparable pilot.", code="pilot_not_comparable")
    ranked = (
        pilot.ranking.frame["name"].unique(maintain_order=True).to_list() if pilot.ranking else []
    )
    if is_truncated := not names and len(ranked) > _MAX_NEIGHBOUR_COUNT:
        neighbours = {frozenset(pair) for pair in pairwise(ranked[: _MAX_NEIGHBOUR_COUNT + 1])}
        selected = pairs.filter([frozenset(pair) in neighbours for pair in pairs["a", "b"].rows()])
        pairs = selected if selected.height else pairs.head(_MAX_NEIGHBOUR_COUNT)
    if pairs.height > _MAX_PAIR_COUNT:
        raise InputError(
            f"There are {pairs.height:,} comparisons to plan; the maximum is {_MAX_PAIR_COUNT}.",
            f"Select some with {format_option_name('policies')} or {format_option_name('where')}.",
            code="too_many_policies",
        )
    return PairSelection(pairs, incomparable, is_truncated)


def iter_samples(
    episodes: Episodes,
    pairs: pl.DataFrame,
    by: Sequence[str],
    metric: Metric,
    is_sequential: bool,
    horizon: float | None,
    as_published: bool,
) -> Iterator[PilotSample]:
    """Yield the sample of each of `pairs`. `episodes` come from `select_measurable`."""
    if not len(episodes):
        return
    runs = StratifiedRuns.from_table(episodes.table, by)
    seconds = runs.get_values("duration_s")
    if metric.source == "outcome":
        counts = {name: runs.get_values(name) for name in ("items_moved", "items_total")}
        success = runs.get_values(IS_SUCCESS)
        scores = compute_run_scores(metric.name, success=success, duration_s=seconds, **counts)
    else:
        scores = metric.sign * runs.get_values(VALUE)
    if metric.source != "outcome":
        terms, is_usable, horizon = RatioTerms.from_arrays(scores), np.isfinite(scores), None
    elif is_sequential:
        time_limit = runs.get_values(pl.coalesce(RUN_TIME_LIMIT, "duration_s").max().fill_null(1))
        horizon = (horizon or float(time_limit[0])) if metric.name == "time_to_success" else None
        terms, is_usable = build_terms(runs, metric, horizon), np.isfinite(scores)
    else:
        observations = observe_runs(episodes, runs, metric, horizon, as_published)
        terms, is_usable, horizon = observations.terms, observations.is_usable, observations.horizon
    pairing = runs.design.find_pairing(is_usable, runs.systems.height)
    system_by_key = {key: i for i, key in enumerate(runs.systems.select(*by, "_name").rows())}
    for index, pair in enumerate(pairs.iter_rows(named=True)):
        systems = (system_by_key.get((*(pair[key] for key in by), pair[s]), -1) for s in "ab")
        masks = [is_usable & (runs.system_of_run == system) for system in systems]
        if (matched := _match_runs(runs, pairing, *masks)) is None:
            continue
        pilot, a, b = matched
        yield PilotSample(
            {**{key: pair[key] for key in (*by, "a", "b")}, "_pair": index},
            PilotTerms(pilot, terms[a], terms[b], metric.scale, metric.name == "success", horizon),
            (scores[a], scores[b]),
            _average_seconds(pilot, seconds[a], pilot.group_of_a)
            + _average_seconds(pilot, seconds[b], pilot.group_of_b),
            pair["design_effect"],
        )


def _match_runs(
    runs: StratifiedRuns, pairing: Pairing, is_a: Bools, is_b: Bools
) -> tuple[Pilot, Ints, Ints] | None:
    """Return the pilot, paired as `compare` pairs it, and each policy's runs in its order."""
    stratum, match = runs.design.stratum, pairing.match
    shared, stratum_of_match = (
        np.intersect1d(match[is_a], match[is_b]),
        get_group_values(match, stratum),
    )
    pair_count, *unit_counts = (
        sum_by_group(stratum_of_match[matches], None, runs.classes.height)
        for matches in (shared, np.unique(match[is_a]), np.unique(match[is_b]))
    )
    comparison = np.zeros(len(pair_count), np.int64)
    is_paired = bool(
        pairing.field and has_enough_pairs(pair_count, np.minimum(*unit_counts), comparison, 1)[0]
    )
    if not is_paired:
        match, shared = stratum, np.intersect1d(stratum[is_a], stratum[is_b])
    if not len(shared):
        return None
    a, b = (np.flatnonzero(mask & np.isin(match, shared)) for mask in (is_a, is_b))
    a, b = (rows[np.argsort(match[rows], kind="stable")] for rows in (a, b))
    group_of_a, group_of_b = (np.searchsorted(shared, match[rows]) for rows in (a, b))
    strata = np.unique(get_group_values(group_of_a, stratum[a]), return_inverse=True)[1]
    if is_paired and len(shared) == strata[-1] + 1:
        strata = np.zeros_like(strata)  # with one pair of each task, the tasks are resampled
    return Pilot(group_of_a, group_of_b, strata, is_paired), a, b


def _average_seconds(pilot: Pilot, seconds: Floats, group: Ints) -> float:
    """Return the mean duration. If most runs are timed, the others get their mean."""
    is_timed = ~np.isnan(seconds)
    fill_value = seconds[is_timed].mean() if 2 * is_timed.sum() > len(is_timed) else np.nan
    return float(pilot.average_by_stratum(np.where(is_timed, seconds, fill_value), group).mean())
