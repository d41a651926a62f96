"""A reference implementation of the published method, in plain NumPy and SciPy."""

import numpy as np
from scipy import stats


def compute_episode_metrics(rows):
    rows = rows.sort("t")
    period = round(rows["t"][1] - rows["t"][0], 9)
    ee, joints = rows.select("x", "y", "z").to_numpy(), rows.select("^q\\d$").to_numpy()
    opening = np.abs(rows.select("finger_0", "finger_1").to_numpy()).sum(axis=1)
    jerk = np.linalg.norm(np.diff(ee, 3, axis=0), axis=1) / period**3
    return {
        "duration_s": (rows.height - 1) * period,
        "jerk_mean": jerk.mean(),
        "jerk_p95": np.quantile(jerk, 0.95),
        "joint_jerk_mean": np.linalg.norm(np.diff(joints, 3, axis=0), axis=1).mean() / period**3,
        "path_length": np.linalg.norm(np.diff(ee, axis=0), axis=1).sum(),
        "joint_path_length": np.linalg.norm(np.diff(joints, axis=0), axis=1).sum(),
        "gripper_travel": np.abs(np.diff(opening)).sum(),
    }


def compute_shifts(steps):
    """Map (policy, condition, metric) to (change, change of MAD, tasks, tasks increased)."""
    arms = {}
    for (*arm, _), rows in steps.filter("success").group_by(
        "policy", "condition", "task", "episode"
    ):
        for metric, value in compute_episode_metrics(rows).items():
            arms.setdefault((*arm[:2], metric), {}).setdefault(arm[2], []).append(value)
    table = {}
    for (policy, condition, metric), tasks in arms.items():
        if condition == "baseline":
            continue
        base = arms[policy, "baseline", metric]
        pairs = [(tasks[task], base[task]) for task in tasks if task in base]
        tests = [stats.mannwhitneyu(new, old) for new, old in pairs]
        adjusted = stats.false_discovery_control([test.pvalue for test in tests])
        higher = [t.statistic > len(a) * len(b) / 2 for t, (a, b) in zip(tests, pairs, strict=True)]
        spreads = [[stats.median_abs_deviation(arm) for arm in pair] for pair in pairs]
        table[policy, condition, metric] = (
            np.median([100 * (np.mean(new) / np.mean(old) - 1) for new, old in pairs]),
            np.median([100 * (new / old - 1) for new, old in spreads if old > 1e-12]),
            len(pairs),
            int(np.sum((adjusted <= 0.05) & higher)),
        )
    return table
