"""A resampling test on the mean, over strata, of the largest distance between two curves."""

from collections.abc import Sequence

import numpy as np

from robotally.stats.survival import Attempts, Weights, iter_weighted_curves

TIE_TOLERANCE = 1e-5  # distances are summed in single precision
_MAX_WEIGHT_COUNT = 1 << 25


def compute_max_distances(attempts: Attempts, weights: Weights, horizon: float) -> Weights:
    """Return the largest distance between the curves of `weights[:, 0]` and `weights[:, 1]`."""
    max_distance = np.zeros(weights.shape[2:], np.float32)
    distance = np.empty_like(max_distance)
    for heights in iter_weighted_curves(attempts, weights, horizon):
        np.subtract(heights[0], heights[1], out=distance)
        np.maximum(max_distance, np.abs(distance, out=distance), out=max_distance)
    return max_distance


def run_curve_test(
    strata: Sequence[tuple[Attempts, Attempts]],
    horizon: float,
    draw_count: int,
    *,
    with_replacement: bool,
    inflation: float = 1,
) -> tuple[float, float]:
    """Return the mean largest distance and its p-value, by resampling runs within each stratum.

    Args:
        strata: The attempts of policies A and B in each stratum.
        horizon: Seconds up to which the curves are compared.
        draw_count: The number of seeded resamples.
        with_replacement: Use the pooled bootstrap in place of the exact permutation test.
        inflation: The factor by which clustering scales the distances under the null hypothesis.
    """
    rng = np.random.default_rng(0)
    distances = np.zeros(1 + draw_count)  # element 0 is the observed distance
    for a, b in strata:
        pooled, run_count = a + b, a.run_count + b.run_count
        batch_size = max(_MAX_WEIGHT_COUNT // (2 * run_count), 100)
        for start in range(0, len(distances), batch_size):
            batch = distances[start : start + batch_size]
            weights = _draw_weights(rng, a.run_count, b.run_count, len(batch), with_replacement)
            if start == 0:
                weights[:, 0, 0] = np.arange(run_count) < a.run_count
                weights[:, 1, 0] = 1 - weights[:, 0, 0]
            batch += compute_max_distances(pooled, weights, horizon) / len(strata)
    return float(distances[0]), float(
        np.mean(distances >= distances[0] / inflation - TIE_TOLERANCE)
    )


def draw_bootstrap_counts(
    rng: np.random.Generator, run_count: int, sample_size: int, draw_count: int
) -> Weights:
    """Return each run's count among `sample_size` drawn with replacement; shape (runs, draws)."""
    runs = rng.integers(run_count, size=(sample_size, draw_count))
    indices = runs * draw_count + np.arange(draw_count)
    counts = np.bincount(indices.ravel(), minlength=run_count * draw_count)
    return counts.astype(np.float32).reshape(run_count, draw_count)


def _draw_weights(
    rng: np.random.Generator, size_a: int, size_b: int, draw_count: int, with_replacement: bool
) -> Weights:
    run_count = size_a + size_b
    if with_replacement:
        sides = [draw_bootstrap_counts(rng, run_count, n, draw_count) for n in (size_a, size_b)]
        return np.stack(sides, axis=1)
    # Selection sampling: a run joins A with probability (A's remaining size) / (remaining runs).
    weights = np.empty((run_count, 2, draw_count), np.float32)
    remaining = np.full(draw_count, size_a, np.float32)
    for run in range(run_count):
        weights[run, 0] = rng.random(draw_count) * (run_count - run) < remaining
        remaining -= weights[run, 0]
    np.subtract(1, weights[:, 0], out=weights[:, 1])
    return weights
