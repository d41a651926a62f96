"""The rule of a gate: a one-sided test that A is not worse than B by a margin."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from robotally.episodes.batch import Floats
from robotally.stats.differences import Difference
from robotally.stats.proportions import compute_tango_lower_limit

type GateStatus = Literal["passed", "worse", "inconclusive"]
type FailOn = Literal["inconclusive", "worse"]

_MAX_GROWTH = 1e6


class Margin(NamedTuple):
    """In the unit of the difference or, if `is_relative`, as a share of B's score."""

    size: float
    is_relative: bool = False

    def resolve_size(self, estimate_b: Floats, horizon: float | None = None) -> Floats:
        """Return the margin on the scale of the estimates.

        With `horizon`, an estimate is 1 - mean time / `horizon`, and `size` refers to the time.
        """
        if self.is_relative:
            return self.size * (estimate_b if horizon is None else 1 - estimate_b)
        return np.full(len(estimate_b), self.size / (horizon or 1))

    def get_error_factor(self, horizon: float | None) -> float:
        """Return the factor by which estimating a relative margin can raise the standard error."""
        return 1 + self.size if self.is_relative and horizon is not None else 1


def compute_gate_limit(
    advantage: Difference, critical: Floats, growth: Floats | float = 1
) -> Floats:
    """Return the lower limit of A's advantage that a gate compares with its margin.

    A share gets a continuity correction of a third of the largest weight of a run. Paired binary
    outcomes must pass Tango's test as well.

    Args:
        advantage: A difference whose positive values favour A.
        critical: The critical value, with the design effect.
        growth: Compute the limit for this many times the runs, with the same estimates.
    """
    critical = critical / np.sqrt(growth)
    limit = advantage.estimate - advantage.compute_half_widths(critical)[0]
    if advantage.scale != "share":
        return limit
    if not np.isnan(advantage.win_share).all():
        size = advantage.a.effective_size
        wins, losses = size * advantage.win_share, size * advantage.loss_share
        tango_limit = compute_tango_lower_limit(wins, losses, size, critical)
        limit = np.where(tango_limit < limit, tango_limit, limit)
    return limit - np.maximum(advantage.a.resolution, advantage.b.resolution) / (3 * growth)


def find_gate_growth(advantage: Difference, margin: Floats, alpha: float) -> Floats:
    """Return how many times the runs pass with 80% probability, if the estimates are true.

    NaN where no number of runs would.
    """
    critical = (ndtri(0.8) - ndtri(alpha / 2)) * np.sqrt(advantage.design_effect.ratio)
    low, high = np.ones(len(margin)), np.full(len(margin), _MAX_GROWTH)
    for _ in range(14):
        middle = np.sqrt(low * high)
        passes = compute_gate_limit(advantage, critical, middle) > -margin
        low, high = np.where(passes, low, middle), np.where(passes, middle, high)
    return np.where(high < _MAX_GROWTH, np.maximum(high, 1.2), np.nan)
