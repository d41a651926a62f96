"""Each run's item times, by policy and class, as the scripts beside this one need them."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np


def read_attempts(runs_file, events_file):
    """{policy: {task: [(seconds, observed) for each run]}}, with drops at infinite time."""
    events = defaultdict(list)
    for row in csv.DictReader(Path(events_file).read_text().splitlines()):
        events[row["episode"]].append((float(row["time_s"]), row["kind"]))
    cells = defaultdict(lambda: defaultdict(list))
    for run in csv.DictReader(Path(runs_file).read_text().splitlines()):
        times = [0, *sorted(time for time, kind in events[run["episode"]] if kind == "place")]
        terminal_count = len(events[run["episode"]]) - len(times) + 1 + (run["outcome"] == "safety")
        tail = [float(run["duration_s"]) - times[-1]] * (run["outcome"] != "success")
        seconds = np.concatenate([np.diff(times), np.full(terminal_count, 1e9), tail])
        observed = np.arange(len(seconds)) < len(seconds) - len(tail)
        cells[run["policy"]][run["task"]].append((seconds, observed))
    return cells


def resample_attempts(rng, runs, size):
    """The attempts of `size` runs drawn with replacement."""
    drawn = [runs[i] for i in rng.integers(len(runs), size=size)]
    return np.concatenate([run[0] for run in drawn]), np.concatenate([run[1] for run in drawn])
