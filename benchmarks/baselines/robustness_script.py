"""What a careful user would write: Polars to read, NumPy for each episode, SciPy to test."""

import sys

import numpy as np
import polars as pl
from scipy import stats

steps = pl.read_csv(sys.argv[1]) if sys.argv[1].endswith(".csv") else pl.read_parquet(sys.argv[1])
keys = ["policy", "suite", "condition", "task", "episode"]
steps = steps.filter("success")
if "--sort" in sys.argv:
    steps = steps.sort(*keys, "t")
starts = steps.select(pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift())).arg_true())
starts = starts.to_series().to_list()
t = steps["t"].to_numpy()
ee = steps.select("^ee_.$").to_numpy(order="c")
joints = steps.select("^joint_\\d+$").to_numpy(order="c")
fingers = steps.select("^finger_.$").to_numpy(order="c")

arms = {}
for labels, a, b in zip(
    steps.select(keys)[starts].rows(), starts, [*starts[1:], len(t)], strict=True
):
    x, q, f = (signal[a:b].astype(np.float64) for signal in (ee, joints, fingers))
    h = (t[b - 1] - t[a]) / (b - a - 1)
    if "--resample" in sys.argv:
        from scipy.interpolate import CubicSpline

        h = 0.1
        x, q, f = (CubicSpline(t[a:b], one)(np.arange(t[a], t[b - 1], h)) for one in (x, q, f))
    jerk = np.linalg.norm(np.diff(x, 3, axis=0), axis=1) / h**3
    arms.setdefault(labels[:4], []).append(
        (
            t[b - 1] - t[a],
            jerk.mean(),
            np.quantile(jerk, 0.95),
            np.linalg.norm(np.diff(q, 3, axis=0), axis=1).mean() / h**3,
            np.linalg.norm(np.diff(x, axis=0), axis=1).sum(),
            np.linalg.norm(np.diff(q, axis=0), axis=1).sum(),
            np.abs(np.diff(np.abs(f).sum(axis=1))).sum(),
        )
    )

cells = {}
for (policy, suite, condition, task), rows in arms.items():
    if condition != "baseline" and (policy, suite, "baseline", task) in arms:
        pair = np.array(rows).T, np.array(arms[policy, suite, "baseline", task]).T
        for metric, (new, old) in enumerate(zip(*pair, strict=True)):
            spreads = [np.median(np.abs(one - np.median(one))) for one in (new, old)]
            cells.setdefault((policy, suite, condition, metric), []).append(
                (
                    new.mean() / old.mean() - 1,
                    spreads[0] / spreads[1] - 1 if spreads[1] else np.nan,
                    stats.mannwhitneyu(new, old).pvalue,
                )
            )
for cell, tasks in cells.items():
    change, spread, p = np.array(tasks).T
    flagged = (stats.false_discovery_control(np.nan_to_num(p, nan=1)) <= 0.05).sum()
    print(cell, np.median(change), np.median(spread), flagged)
