"""Bound a difference in motion for survivorship bias, since motion is measured over successes."""

import numpy as np
import polars as pl

from robotally.analyses.compare.metrics import Metric
from robotally.analyses.compare.observations import VALUE
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.batch import Floats
from robotally.stats.groups import sum_by_group
from robotally.stats.ratios import WelchEstimates, estimate_log_means
from robotally.stats.samples import Samples
from robotally.stats.selection import compute_lee_bounds

# Values within this distance of 1 have log ratios that are proportional to their differences.
_LINEAR_RANGE = 1e-5


@np.errstate(divide="ignore", invalid="ignore")
def bound_selection(
    runs: StratifiedRuns, pairs: pl.DataFrame, metric: Metric, cell_weight: Floats
) -> pl.DataFrame:
    """Add `selection_low` and `selection_high`: the limits of `difference` around its Lee bounds.

    A gate's limit is moved in the same way. Pairs of successes are already matched, so there a
    limit is moved only where it would favour the policy that succeeds less often.
    """
    values, cell, cell_count = runs.get_values(VALUE), runs.cell_of_run, runs.cells.height
    success_rate = sum_by_group(cell, np.isfinite(values)) / sum_by_group(cell)
    unit = 1.0
    if metric.scale != "log":
        minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
        unit = ((maximum - minimum) or 1) / _LINEAR_RANGE
        values = 1 + (values - minimum) / unit
    cluster = np.arange(len(values))
    means = estimate_log_means(values, cell, cluster, cell_count)
    a, b, pair = runs.match_cells(pairs["_a"].to_numpy(), pairs["_b"].to_numpy())
    plain = means.take(a).subtract(means.take(b))
    is_scored = np.isfinite(plain.value)
    a, b, pair, plain = (
        a[is_scored],
        b[is_scored],
        pair[is_scored],
        plain.take(np.flatnonzero(is_scored)),
    )
    weight = cell_weight[b] / sum_by_group(pair, cell_weight[b])[pair]
    is_unequal = success_rate[a] != success_rate[b]
    successes = Samples.from_values(values, cell, cell_count)
    bounds = compute_lee_bounds(values, cell, cluster, successes, a[is_unequal], b[is_unequal])

    def sum_classes(terms: Floats) -> Floats:
        return sum_by_group(pair, terms, pairs.height)

    is_unpaired = (
        pairs["paired_on"].is_null().to_numpy()
        | (pairs["paired_on"] == "order").fill_null(False).to_numpy()
    )
    rate_advantage = sum_classes(weight * (success_rate[a] - success_rate[b]))
    estimate = pairs["difference"].to_numpy()

    def move_limit(limit: Floats, bound: WelchEstimates, side: int) -> Floats:
        """Move the lower (`side` = -1) or upper (+1) `limit` outwards, around `bound`."""
        value, variance = plain.value.copy(), plain.variance.copy()
        value[is_unequal], variance[is_unequal] = bound.value, bound.variance
        is_known = np.isfinite(variance + plain.variance)
        bound_variance, plain_variance = (
            sum_classes(np.where(is_known, weight**2 * v, 0)) for v in (variance, plain.variance)
        )
        inflation = np.sqrt(np.fmax(bound_variance / plain_variance, 1))
        moved = unit * sum_classes(weight * value) + inflation * (limit - estimate)
        # The lower limit supports A if higher values are better, and B otherwise.
        favours_less_successful = side * metric.sign * rate_advantage > 0
        applies = (sum_classes(is_unequal * 1.0) > 0) & (is_unpaired | favours_less_successful)
        return np.where(applies & (side * moved > side * limit), moved, limit)

    columns = {
        "selection_low": move_limit(pairs["difference_low"].to_numpy(), bounds[0], -1),
        "selection_high": move_limit(pairs["difference_high"].to_numpy(), bounds[1], 1),
    }
    if "_gate_limit" in pairs.columns:
        limit, sign = pairs["_gate_limit"].to_numpy(), metric.sign
        columns["_gate_limit"] = sign * move_limit(sign * limit, bounds[sign < 0], -sign)
    return pairs.with_columns(pl.Series(n, v, nan_to_null=True) for n, v in columns.items())
