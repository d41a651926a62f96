"""Score intervals and score statistics for proportions."""

import numpy as np
from numpy.typing import ArrayLike

from robotally.episodes.batch import Floats

Z95 = 1.959963984540054


@np.errstate(divide="ignore", invalid="ignore")
def compute_wilson_limits(
    share: ArrayLike, size: ArrayLike, critical: ArrayLike = Z95
) -> tuple[Floats, Floats]:
    """Return the Wilson score limits of `share`, observed in `size` (effective) trials."""
    p, n, z = (np.asarray(value, np.float64) for value in (share, size, critical))
    shrinkage = z * z / n
    centre = (p + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * p * (1 - p) + shrinkage * shrinkage / 4) / (1 + shrinkage)
    return np.where(p == 0, 0.0, centre - half_width), np.where(p == 1, 1.0, centre + half_width)


@np.errstate(divide="ignore", invalid="ignore")
def compute_tango_statistic(
    wins: ArrayLike, losses: ArrayLike, pair_count: ArrayLike, null_difference: ArrayLike
) -> Floats:
    """Return Tango's score statistic for the difference of two paired proportions.

    Args:
        wins: The number of pairs in which only A succeeded.
        losses: The number of pairs in which only B succeeded.
        pair_count: The number of pairs, ties included.
        null_difference: The value of A - B under the null hypothesis, in [-1, 1].
    """
    w, v, n, d = (np.asarray(x, np.float64) for x in (wins, losses, pair_count, null_difference))
    slope = (2 * n - w + v) * d - w - v
    root = np.sqrt(np.maximum(slope**2 + 8 * n * v * d * (1 - d), 0))
    variance = np.maximum((root - slope) / 2 + n * d * (1 - d), 0)
    excess = w - v - n * d
    return np.where(excess == 0, 0.0, excess / np.sqrt(variance))


def compute_tango_lower_limit(
    wins: ArrayLike, losses: ArrayLike, pair_count: ArrayLike, critical: ArrayLike
) -> Floats:
    """Return the lower limit of A - B at which `compute_tango_statistic` equals `critical`."""
    high = (np.asarray(wins, np.float64) - np.asarray(losses)) / np.asarray(pair_count)
    low = np.full_like(high, -1)
    for _ in range(30):
        middle = (low + high) / 2
        is_rejected = compute_tango_statistic(wins, losses, pair_count, middle) > np.asarray(
            critical
        )
        low, high = np.where(is_rejected, middle, low), np.where(is_rejected, high, middle)
    return np.where(np.isnan(high), np.nan, low)
