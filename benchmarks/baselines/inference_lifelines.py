"""Each policy's class-balanced RMST by lifelines, with 200 resamples of whole runs."""

import sys

import numpy as np
from inference_attempts import read_attempts, resample_attempts
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time

rng = np.random.default_rng(0)


def resample_rmst(runs):
    fit = KaplanMeierFitter().fit(*resample_attempts(rng, runs, len(runs)))
    return restricted_mean_survival_time(fit.survival_function_, t=240)


for policy, classes in read_attempts(*sys.argv[1:]).items():
    means = [np.mean([resample_rmst(runs) for runs in classes.values()]) for _ in range(200)]
    print(policy, np.quantile(means, [0.025, 0.5, 0.975]))
