"""The rate of events that may occur several times in a run."""

import numpy as np
from scipy.special import gammaincinv

from robotally.episodes.batch import Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.throughput import Interval


@np.errstate(divide="ignore", invalid="ignore")
def estimate_event_rate(
    counts: Floats, exposures: Floats, group: Ints, effect: DesignEffect, alpha: float = 0.05
) -> Interval:
    """Return each group's events per unit of exposure, from one element for each run.

    The limits are Garwood's for a Poisson count, divided by its dispersion among the runs.
    """
    size, total, exposure = (
        np.bincount(group, weights, len(effect.ratio)) for weights in (None, counts, exposures)
    )
    rate = total / exposure
    squares = np.bincount(group, (counts - rate[group] * exposures) ** 2, len(size))
    df = np.where(size > 1, size - 1, np.nan)
    dispersion = np.fmax(squares * size / df / total, 1)
    normal_value = DesignEffect.create_neutral(1).compute_critical_value(alpha=alpha)
    scale = dispersion * (effect.compute_critical_value(df, alpha) / normal_value) ** 2
    low = np.where(total > 0, gammaincinv(total / scale, alpha / 2), 0)
    high = gammaincinv(total / scale + 1, 1 - alpha / 2)
    return Interval(rate, low * scale / exposure, high * scale / exposure)
