"""The power study as a NumPy loop over fits. All 300 trials would take a quarter of an hour,
so it runs 3, and its last line is their time multiplied by 100."""

import sys
import time
from itertools import combinations

import numpy as np
from inference_attempts import read_attempts, resample_attempts

TRIALS, DRAWS = 3, 200
rng = np.random.default_rng(0)


def fit_kaplan_meier(seconds, observed):
    order = np.argsort(seconds)
    survival = np.cumprod(1 - observed[order] / np.arange(len(order), 0, -1))
    return seconds[order], np.concatenate([[1], survival])


def compute_scores(times, survival):
    by_30, by_60, last = np.searchsorted(times, [30, 60, 120], "right")
    edges = np.concatenate([[0], times[:last], [120]])
    return survival[by_30], survival[by_60], survival[: last + 1] @ np.diff(edges)


def compute_max_distance(first, second):
    times = np.minimum(np.concatenate([first[0], second[0]]), 240)
    return np.abs(
        np.subtract(*(s[np.searchsorted(t, times, "right")] for t, s in (first, second)))
    ).max()


def run_trial(a, b, size):
    differences, distances, observed = np.zeros((DRAWS, 3)), np.zeros(DRAWS), 0
    for task in a:
        samples = [
            [runs[i] for i in rng.integers(len(runs), size=size)] for runs in (a[task], b[task])
        ]
        observed += compute_max_distance(
            *(fit_kaplan_meier(*map(np.concatenate, zip(*runs, strict=True))) for runs in samples)
        )
        pooled = samples[0] + samples[1]
        for draw in range(DRAWS):
            differences[draw] += np.subtract(
                *(
                    compute_scores(*fit_kaplan_meier(*resample_attempts(rng, r, size)))
                    for r in samples
                )
            )
            distances[draw] += compute_max_distance(
                fit_kaplan_meier(*resample_attempts(rng, pooled, size)),
                fit_kaplan_meier(*resample_attempts(rng, pooled, size)),
            )
    p = 2 * np.minimum((differences <= 0).mean(axis=0), (differences >= 0).mean(axis=0))
    return np.append(p, (1 + np.sum(distances >= observed)) / (1 + DRAWS)) < 0.05


if __name__ == "__main__":
    cells, start = read_attempts(*sys.argv[1:]), time.perf_counter()
    for a, b in combinations(cells, 2):
        for size in (5, 10, 15, 20, 25, 30):
            print(
                a, b, size, np.mean([run_trial(cells[a], cells[b], size) for _ in range(TRIALS)], 0)
            )
    print((time.perf_counter() - start) * 300 / TRIALS)
