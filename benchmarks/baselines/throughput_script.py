"""What a careful user would write: pandas, and a bootstrap within classes for the intervals."""

import sys

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
for policy, runs in pd.read_csv(sys.argv[1]).groupby("policy"):
    completion, uph = [], []
    for _, class_runs in runs.groupby("task"):
        values = class_runs[["items_moved", "items_total", "duration_s"]].to_numpy(float)
        moved, loaded, seconds = (
            values[rng.integers(len(class_runs), size=(2000, len(class_runs)))].sum(axis=1).T
        )
        completion.append(moved / loaded)
        uph.append(3600 * moved / seconds)
    mtbf = runs["duration_s"].sum() / max((runs["outcome"] != "success").sum(), 1)
    limits = [np.quantile(np.mean(x, axis=0), [0.025, 0.5, 0.975]) for x in (completion, uph)]
    print(policy, *limits, mtbf)
