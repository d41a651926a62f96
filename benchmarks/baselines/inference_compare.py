"""Every pair's task-balanced difference in success, with a Welch interval and Bonferroni."""

import sys
from itertools import combinations

import numpy as np
import polars as pl
from scipy import stats

is_success = (pl.col("outcome") == "success").cast(pl.Float64)
cells = (
    pl.read_csv(sys.argv[1])
    .group_by("policy", "task")
    .agg(rate=is_success.mean(), variance=is_success.var() / pl.len(), runs=pl.len())
    .sort("policy", "task")
)
policies = {
    name: [part[column].to_numpy() for column in ("task", "rate", "variance", "runs")]
    for (name,), part in cells.partition_by("policy", as_dict=True).items()
}
pairs = list(combinations(policies, 2))
for a, b in pairs:
    shared, *indices = np.intersect1d(policies[a][0], policies[b][0], return_indices=True)
    first, second = (
        [x[at] for x in policies[p][1:]] for p, at in zip((a, b), indices, strict=True)
    )
    difference = np.mean(first[0] - second[0])
    variances = np.concatenate([first[1], second[1]]) / len(shared) ** 2
    df = variances.sum() ** 2 / np.sum(variances**2 / (np.concatenate([first[2], second[2]]) - 1))
    error = np.sqrt(variances.sum())
    half_width = stats.t.isf(0.025 / len(pairs), df) * error
    p = min(1, 2 * len(pairs) * stats.t.sf(abs(difference) / error, df))
    print(a, b, difference, difference - half_width, difference + half_width, p)
