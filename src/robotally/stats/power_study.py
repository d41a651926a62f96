"""The power study of the PhAIL paper: the rejection rates of four tests between two policies."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, pairwise

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.curve_distance import (
    TIE_TOLERANCE,
    compute_max_distances,
    draw_bootstrap_counts,
)
from robotally.stats.survival import Attempts, Weights, iter_weighted_curves

TESTS = ("success_30s", "success_60s", "rmst", "curve")
RMST_HORIZON_S = 120.0
ALPHA = 0.05

type PilotAttempts = Sequence[Mapping[int, Attempts]]  # each policy's attempts, by stratum
type PolicyPair = tuple[int, int]

_TRIAL_BATCH_SIZE = 320
_DRAW_BATCH_SIZE = 40
_MAX_WEIGHT_COUNT = 1 << 24  # in one array


def run_power_study(
    pilot: PilotAttempts,
    size: int,
    trial_count: int,
    draw_count: int,
    horizon: float,
    advance: Callable[[float], None] = lambda share: None,
) -> dict[PolicyPair, Floats]:
    """Return the power of each of `TESTS`, for each pair of policies that share a stratum.

    All pairs use the same trials, which saves most of the work and changes no estimand.

    Args:
        pilot: The runs that trials are drawn from.
        size: Runs for each policy and stratum in a trial.
        trial_count: The number of simulated studies.
        draw_count: The number of resamples in each test.
        horizon: Seconds up to which the curve test compares curves.
        advance: Called with the share of the work that each batch completes.
    """
    rng = np.random.default_rng([0, size])
    pairs = [(a, b) for a, b in combinations(range(len(pilot)), 2) if pilot[a].keys() & pilot[b]]
    rejections = {pair: np.zeros(len(TESTS)) for pair in pairs}
    max_run_count = max(size, *(cell.run_count for strata in pilot for cell in strata.values()))
    batch_size = _MAX_WEIGHT_COUNT // (4 * max_run_count * max(size, _DRAW_BATCH_SIZE))
    for count in _split_count(trial_count, min(max(batch_size, 10), _TRIAL_BATCH_SIZE)):
        batch = _TrialBatch(pilot, pairs, rng, size, count)
        bootstrap = batch.run_bootstrap_tests(draw_count)
        curve = batch.run_curve_tests(draw_count, horizon)
        for pair in pairs:
            rejections[pair] += [*bootstrap[pair].sum(axis=1), curve[pair].sum()]
        advance(count / trial_count)
    return {pair: counts / trial_count for pair, counts in rejections.items()}


class _TrialBatch:
    """`count` simulated studies, each of `size` pilot runs for each policy and stratum."""

    def __init__(
        self,
        pilot: PilotAttempts,
        pairs: list[PolicyPair],
        rng: np.random.Generator,
        size: int,
        count: int,
    ) -> None:
        self._pilot, self._rng, self._size, self._count = pilot, rng, size, count
        self._shared_strata = {(a, b): sorted(pilot[a].keys() & pilot[b]) for a, b in pairs}
        self._samples = [
            {s: rng.integers(cell.run_count, size=(count, size)) for s, cell in strata.items()}
            for strata in pilot
        ]

    def run_bootstrap_tests(self, draw_count: int) -> dict[PolicyPair, Bools]:
        """Return whether each of the first three tests rejects; shape (3, trials)."""
        tails = {pair: np.zeros((2, 3, self._count)) for pair in self._shared_strata}
        for width in _split_count(draw_count, 2 * _DRAW_BATCH_SIZE):
            scores = [
                {s: self._resample_scores(cell, samples[s], width) for s, cell in strata.items()}
                for strata, samples in zip(self._pilot, self._samples, strict=True)
            ]
            for (a, b), shared in self._shared_strata.items():
                difference = np.mean([scores[a][s] - scores[b][s] for s in shared], axis=0)
                is_in_tail = [difference <= TIE_TOLERANCE, difference >= -TIE_TOLERANCE]
                tails[a, b] += np.sum(is_in_tail, axis=-1)
        return {pair: 2 * counts.min(axis=0) / draw_count < ALPHA for pair, counts in tails.items()}

    def run_curve_tests(self, draw_count: int, horizon: float) -> dict[PolicyPair, Bools]:
        """Return whether the curve test rejects. Drawing stops once a trial's p reaches ALPHA."""
        size, trials = self._size, np.arange(self._count)
        strata = sorted({s for shared in self._shared_strata.values() for s in shared})
        identity = np.repeat(np.eye(2, dtype=np.float32), size, axis=1)[:, None, :, None]
        observed = {
            pair: self._average_distances(pair, trials, dict.fromkeys(strata, identity), horizon)
            for pair in self._shared_strata
        }
        exceedances = {pair: np.ones(self._count) for pair in self._shared_strata}
        for width in _split_count(draw_count, _DRAW_BATCH_SIZE):
            counts = {s: self._draw_counts(2 * size, 2, width) for s in strata}
            for pair, exceeded in exceedances.items():
                active = trials[exceeded / (1 + draw_count) < ALPHA]
                if len(active):
                    # The draws of all trials are exchangeable, so the first ones can be used.
                    used = {s: counts[s][:, : len(active)] for s in self._shared_strata[pair]}
                    distances = self._average_distances(pair, active, used, horizon)
                    threshold = observed[pair][active] - TIE_TOLERANCE
                    exceeded[active] += np.sum(distances >= threshold, axis=1)
        return {pair: count / (1 + draw_count) < ALPHA for pair, count in exceedances.items()}

    def _resample_scores(self, cell: Attempts, samples: Ints, width: int) -> Weights:
        counts = self._draw_counts(self._size, 1, width)
        weights = _count_pilot_runs(cell.run_count, samples, counts)[:, 0]
        scores = np.zeros((3, *weights.shape[1:]), np.float32)
        height_30s, height_60s, mean_height = scores
        intervals = pairwise([*cell.get_success_times(RMST_HORIZON_S), RMST_HORIZON_S])
        steps = iter_weighted_curves(cell, weights, RMST_HORIZON_S)
        for (start, end), heights in zip(intervals, steps, strict=True):
            mean_height += heights * ((end - start) / RMST_HORIZON_S)
            for height, time in ((height_30s, 30), (height_60s, 60)):
                if start <= time < end:
                    height[:] = heights
        return scores

    def _average_distances(
        self, pair: PolicyPair, trials: Ints, counts: Mapping[int, Weights], horizon: float
    ) -> Weights:
        distances = []
        for stratum in self._shared_strata[pair]:
            a, b = (self._pilot[policy][stratum] for policy in pair)
            samples_a, samples_b = (self._samples[policy][stratum][trials] for policy in pair)
            samples = np.hstack([samples_a, samples_b + a.run_count])
            weights = _count_pilot_runs(a.run_count + b.run_count, samples, counts[stratum])
            distances.append(compute_max_distances(a + b, weights, horizon))
        return np.asarray(np.mean(distances, axis=0))

    def _draw_counts(self, pool_size: int, side_count: int, width: int) -> Weights:
        """Return bootstrap counts of each trial's runs; shape (sides, trials, pool_size, width)."""
        draw_count = side_count * self._count * width
        counts = draw_bootstrap_counts(self._rng, pool_size, self._size, draw_count)
        return counts.reshape(pool_size, side_count, self._count, width).transpose(1, 2, 0, 3)


def _count_pilot_runs(run_count: int, samples: Ints, counts: Weights) -> Weights:
    """Map counts of sampled runs to counts of pilot runs; shape (runs, sides, trials, width)."""
    one_hot = (samples[:, None, :] == np.arange(run_count)[:, None]).astype(np.float32)
    weights = np.empty((run_count, len(counts), len(samples), counts.shape[-1]), np.float32)
    np.matmul(one_hot, counts, out=weights.transpose(1, 2, 0, 3))
    return weights


def _split_count(total: int, batch_size: int) -> list[int]:
    return [min(batch_size, total - start) for start in range(0, total, batch_size)]
