"""Critical values of Student's t, and degrees of freedom."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from robotally.episodes.batch import Floats


def compute_critical_value(df: ArrayLike, alpha: float | Floats = 0.05) -> Floats:
    """Return Student's two-sided critical value; NaN where `df` is NaN or not positive."""
    return np.asarray(-stdtrit(np.asarray(df, np.float64), alpha / 2), np.float64)


def compute_welch_df(variance_a: Floats, df_a: Floats, variance_b: Floats, df_b: Floats) -> Floats:
    """Return the Welch-Satterthwaite degrees of freedom of a sum of two variances."""
    return (variance_a + variance_b) ** 2 / (variance_a**2 / df_a + variance_b**2 / df_b)
