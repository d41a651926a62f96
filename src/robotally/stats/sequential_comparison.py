"""The sequential test of two policies on a metric, as the station runs it and `compare` replays it.

Independent pairs with bounded scores use the exact rules of `SequentialTest`. Means of rates and
times, and pairs that share a cluster, use `RepeatedIntervalRule`.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from robotally.episodes.batch import Floats, Ints
from robotally.stats.clusters import ClusterFactor, estimate_design_effect
from robotally.stats.differences import Difference
from robotally.stats.group_sequential import RepeatedIntervalRule
from robotally.stats.groups import sum_by_group
from robotally.stats.noninferiority import FailOn, Margin
from robotally.stats.sequential import (
    GATE_STATES,
    SCORE_KIND_BY_METRIC,
    STATES,
    ScoreKind,
    SequentialTest,
    State,
    compute_run_scores,
)
from robotally.stats.stratified import RatioTerms, Scale

WINS_SUFFIX = "_wins"
SEQUENTIAL_METRICS = (*SCORE_KIND_BY_METRIC, "score", "uph_wins", "time_to_success_wins")
RULE_VERSION = 2

_EXACT_KINDS: Mapping[str, ScoreKind] = {
    "success": "binary",
    "completion": "graded",
    "score": "graded",
}
_FACTORS_WITHIN_STRATUM = ("start", "seed")
_REPEAT_FACTORS = ("variant", *_FACTORS_WITHIN_STRATUM)


class Run(NamedTuple):
    """One run. Only the fields that the metric needs must be given."""

    success: bool | float | None = None
    items_moved: float | None = None
    items_total: float | None = None
    duration_s: float | None = None
    time_limit_s: float | None = None  # by default the longest duration so far
    score: float | None = None  # for "score", and for a metric outside SEQUENTIAL_METRICS
    clusters: Mapping[str, Hashable] = {}  # the run's label for each field that it may depend on


class SequentialComparison:
    """Compare two policies pair by pair. Positive differences favour A.

    Args:
        metric: One of `SEQUENTIAL_METRICS`, or any other name for the runs' `score`. With
            `WINS_SUFFIX`, only the winner of each pair counts.
        max_pairs: The budget of pairs.
        alpha: The two-sided level.
        rule_version: 1 replays a study that was planned with wins on "uph" and "time_to_success",
            and with no allowance for clusters.
        margin: Makes the test a gate, as for `SequentialTest`.
        fail_on: As for `SequentialTest`.
        scale: The scale of a metric outside `SEQUENTIAL_METRICS`.
        sign: -1 if lower values of such a metric are better.
        varying_factors: Cluster fields that are known to take enough values. The test does not
            stop early while it has seen too few of them.
    """

    def __init__(
        self,
        metric: str,
        max_pairs: int = 100,
        alpha: float = 0.05,
        rule_version: int = RULE_VERSION,
        *,
        margin: Margin | None = None,
        fail_on: FailOn = "inconclusive",
        scale: Scale = "plain",
        sign: int = 1,
        varying_factors: Collection[str] = (),
    ) -> None:
        self.metric = metric.removesuffix(WINS_SUFFIX)
        self.counts_wins = metric != self.metric or (
            rule_version == 1 and SCORE_KIND_BY_METRIC.get(metric) == "wins"
        )
        self.max_pairs, self.alpha = max_pairs, alpha
        self.state: State = "continue"
        self._margin, self._fail_on, self._sign = margin, fail_on, sign
        self._varying_factors, self._allows_for_clusters = varying_factors, rule_version > 1
        self._scale: Scale = "rate" if metric == "uph" else scale
        if self.counts_wins or self.metric in (*_EXACT_KINDS, "time_to_success"):
            self._scale = "share"
        kind = get_exact_kind(self.metric, self.counts_wins, margin)
        size = margin.size if margin and kind else None
        self._exact_test = SequentialTest(max_pairs, alpha, kind or "wins", size, fail_on)
        self._rule: RepeatedIntervalRule | None = None
        self._cached_advantage: tuple[int, Difference] | None = None  # with its pair count
        self._runs: list[Run] = []  # A's and B's alternate
        self._strata: dict[Hashable, int] = {}
        self._stratum_of_pair: list[int] = []
        self._seen_labels: dict[tuple[str, int], set[Hashable]] = defaultdict(set)
        if kind is None:
            self._switch_rule()

    def update(
        self, run_a: Run, run_b: Run, stratum: Hashable = None, start: Hashable = None
    ) -> State:
        """Add a pair of runs of `stratum`, and return the state. `start` is that of both runs."""
        if self.state != "continue":
            return self.state
        pair = [run_a, run_b]
        if start is not None:
            pair = [run._replace(clusters={**run.clusters, "start": start}) for run in pair]
        stratum_index = self._strata.setdefault(stratum, len(self._strata))
        if self._allows_for_clusters and self._record_clusters(pair, stratum_index):
            self._switch_rule()
        self._runs += pair
        self._stratum_of_pair.append(stratum_index)
        if self._rule is None:
            self.state = self._exact_test.update(*self._compute_run_scores(pair))
        elif self.pairs in self._rule.boundary.looks:
            advantage = self._estimate_advantage()
            if self.pairs == self.max_pairs or not self._lacks_clusters(advantage):
                code = self._rule.decide_look(advantage, self.pairs, self._horizon).item()
                self.state = (GATE_STATES if self._margin else STATES)[code]
        return self.state

    @property
    def pairs(self) -> int:
        """The number of pairs that the test has used."""
        return len(self._stratum_of_pair)

    @property
    def clustered_on(self) -> list[str]:
        """The cluster fields that the interval allows for."""
        if self._rule is None or not self.pairs:
            return []
        mask = self._estimate_advantage().design_effect.clustered.item()
        return [name for index, name in enumerate(self._factor_names) if mask >> index & 1]

    @property
    def scores(self) -> tuple[float, float]:
        """A's and B's estimate in the metric's unit; for wins, the share of pairs that each won."""
        if self._rule is None:
            a, b = self._compute_run_scores(self._runs).reshape(-1, 2).T
            if self.counts_wins:
                return float(np.mean(a > b)), float(np.mean(b > a))
            return float(a.mean()), float(b.mean())
        difference = self._estimate_advantage().orient(1 if self.counts_wins else self._sign)
        values = np.concatenate([difference.a.estimate, difference.b.estimate])
        values = np.exp(values) if self._scale == "log" else values
        a, b = values if self._horizon is None else self._horizon * (1 - values)
        return float(a), float(b)

    @property
    def difference(self) -> float | None:
        """A's advantage in the metric's unit; for wins, the share of pairs won minus lost."""
        if self._rule is None or not self.pairs:
            return self._exact_test.difference
        return float(self._estimate_advantage().estimate.item() * (self._horizon or 1))

    @property
    def interval(self) -> tuple[float, float]:
        """Limits of `difference` that are valid at the stop; infinite if there are none yet."""
        if self._rule is None:
            return self._exact_test.interval
        if not self.pairs:
            return -np.inf, np.inf
        advantage, horizon = self._estimate_advantage(), self._horizon
        low, high = (v.item() for v in self._rule.compute_limits(advantage, self.pairs, horizon))
        if np.isnan(low):
            return -np.inf, np.inf
        # Between looks the limits may exclude a value that the test has not rejected.
        margin = self._margin.resolve_size(advantage.b.estimate, horizon) if self._margin else [0]
        low = low if self.state in ("a", "passed") else min(low, -float(margin[0]))
        high = high if self.state in ("b", "worse", "passed") else max(high, 0.0)
        return low * (horizon or 1), high * (horizon or 1)

    @property
    def p(self) -> float:
        """The p-value of no difference; without a margin, at most `alpha` only with a winner."""
        if self._rule is None or not self.pairs:
            return self._exact_test.p
        boundary = self._rule.boundary
        z = -float(ndtri(self._estimate_advantage().compute_p_value().item() / 2))
        p = boundary.compute_p_value(z, self.pairs) * self.alpha / boundary.alpha if z > 0 else 1
        if self.state in ("a", "b"):
            return min(p, self.alpha)
        return min(1.0, p if p > self.alpha else self.alpha + p)

    @property
    def _horizon(self) -> float | None:
        if self.metric != "time_to_success" or self.counts_wins:
            return None
        return float(self._get_time_limits().max()) or 1.0

    @property
    def _factor_names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._seen_labels))

    def _switch_rule(self) -> None:
        """Continue with repeated intervals, at the level that the exact rule has not spent."""
        if self._rule is None:
            alpha = self.alpha * (1 - self.pairs / self.max_pairs)
            self._rule = RepeatedIntervalRule(
                self.max_pairs, alpha, self._margin, self._fail_on, self.pairs + 1
            )

    def _record_clusters(self, pair: list[Run], stratum: int) -> bool:
        """Return whether `pair` shares a cluster with an earlier pair, of a field that varies."""
        is_dependent = False
        for name in dict.fromkeys(name for run in pair for name in run.clusters):
            seen = self._seen_labels[name, stratum if name in _FACTORS_WITHIN_STRATUM else 0]
            labels = {run.clusters.get(name) for run in pair} - {None}
            is_varying = name in self._varying_factors or len(seen) > 1
            is_dependent |= is_varying and not seen.isdisjoint(labels)
            seen |= labels
        return is_dependent

    def _lacks_clusters(self, advantage: Difference) -> bool:
        effect = advantage.design_effect
        mask = (effect.conditional & ~effect.clustered).item()
        names = self._factor_names
        return any(mask >> i & 1 and n in self._varying_factors for i, n in enumerate(names))

    def _compute_run_scores(self, runs: list[Run]) -> Floats:
        success, moved, loaded, seconds, _, score = np.array([run[:6] for run in runs], float).T
        if self.metric not in SCORE_KIND_BY_METRIC:
            return np.asarray(self._sign * score)
        return compute_run_scores(
            self.metric, success=success, items_moved=moved, items_total=loaded, duration_s=seconds
        )

    def _get_time_limits(self) -> Floats:
        seconds, limit = np.array([run[3:5] for run in self._runs], float).T
        return np.asarray(np.where(limit > 0, limit, np.nan_to_num(seconds).max()))

    def _estimate_advantage(self) -> Difference:
        if self._cached_advantage is None or self._cached_advantage[0] != self.pairs:
            self._cached_advantage = self.pairs, self._compute_advantage()
        return self._cached_advantage[1]

    def _compute_advantage(self) -> Difference:
        success, moved, loaded, seconds, _, score = np.array([r[:6] for r in self._runs], float).T
        if self.counts_wins:
            scores = self._compute_run_scores(self._runs).reshape(-1, 2)
            terms = RatioTerms.from_arrays((scores > scores[:, ::-1]).ravel())
        else:
            terms = build_run_terms(
                self.metric, success, moved, loaded, seconds, self._get_time_limits(), score
            )
        stratum = np.array(self._stratum_of_pair)
        factors = [self._encode_factor(name, stratum) for name in self._factor_names]
        difference = estimate_paired_difference(
            terms[0::2],
            terms[1::2],
            stratum,
            np.zeros(len(self._strata), np.int64),
            self._scale,
            factors,
            is_binary=self.metric == "success",
        )
        return difference.orient(1 if self.counts_wins else self._sign)

    def _encode_factor(self, name: str, stratum: Ints) -> ClusterFactor:
        labels = [run.clusters.get(name) for run in (*self._runs[0::2], *self._runs[1::2])]
        scope = np.tile(stratum, 2) * (name in _FACTORS_WITHIN_STRATUM)
        index: dict[Hashable, int] = {}
        codes = [
            -1 if key[1] is None else index.setdefault(key, len(index))
            for key in zip(scope.tolist(), labels, strict=True)
        ]
        return ClusterFactor(name, np.array(codes), name in _REPEAT_FACTORS)


def get_exact_kind(metric: str, counts_wins: bool, margin: Margin | None) -> ScoreKind | None:
    """Return the `scores` of the `SequentialTest` for independent pairs; None if there is none."""
    kind = "wins" if counts_wins else _EXACT_KINDS.get(metric)
    # In a gate, Tango's statistic would overestimate the variance of graded scores.
    return None if margin and kind == "graded" else kind


def build_run_terms(
    metric: str,
    success: Floats,
    moved: Floats,
    loaded: Floats,
    seconds: Floats,
    time_limit: Floats,
    score: Floats,
) -> RatioTerms:
    """Return each run's terms in the estimate of `metric`; an unknown metric is `score`'s mean.

    Time to success becomes 1 - time / the longest `time_limit`, which is 0 for a failure.
    """
    match metric:
        case "success":
            return RatioTerms.from_arrays(success)
        case "completion":
            return RatioTerms.from_arrays(moved, loaded, loaded, loaded)
        case "uph":
            return RatioTerms.from_arrays(moved, seconds / 3600, loaded, time_limit / 3600)
        case "time_to_success":
            time_saved = np.maximum(1 - seconds / (time_limit.max() or 1), 0)
            return RatioTerms.from_arrays(np.where(success > 0, time_saved, 0))
    return RatioTerms.from_arrays(score)


def estimate_paired_difference(
    a: RatioTerms,
    b: RatioTerms,
    cell: Ints,
    group: Ints,
    scale: Scale,
    factors: list[ClusterFactor],
    *,
    is_binary: bool = False,
) -> Difference:
    """Like `Difference.from_pairs`, with `factors` whose codes are of A's runs and then B's."""
    difference = Difference.from_pairs(a, b, cell, group, scale, is_binary=is_binary)
    if not factors:
        return difference
    weight = 1 / sum_by_group(cell)[cell]
    effect = estimate_design_effect(
        np.concatenate([side.compute_pseudo_values(cell, scale) for side in (a, b)]),
        np.concatenate([weight, -weight]),
        np.tile(group[cell], 2),
        np.tile(cell, 2),
        factors,
        unit=np.tile(np.arange(len(cell)), 2),
    )
    return replace(difference, design_effect=effect)
