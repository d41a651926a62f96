"""Baseline: motion metrics from vla-eval's steps, with one `json.loads` call for each row."""

import json
import sqlite3
import sys
from pathlib import Path

import numpy as np


def read_recording(path):
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    steps = "SELECT fields FROM step_rows WHERE sid = ? AND eid = ? ORDER BY step_id"
    for *key, status in database.execute("SELECT sid, eid, status FROM episode_results").fetchall():
        yield status, [json.loads(text) for (text,) in database.execute(steps, key)]


def read_export(directory):
    for path in sorted(directory.glob("episodes/*/*.jsonl")):
        with path.open() as lines:
            yield path.stem.rpartition("_")[2], [json.loads(line) for line in lines]


def compute_jerk(positions):
    return np.linalg.norm(np.diff(positions, 3, axis=0), axis=1) * 20**3


def compute_path_length(positions):
    return np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()


def compute_smoothness(positions, jerk):
    speed = np.linalg.norm(np.diff(positions, axis=0), axis=1) * 20
    ldlj = -np.log((len(speed) / 20) ** 3 / speed.max() ** 2 * (jerk**2).sum() / 20)
    spectrum = np.abs(np.fft.rfft(speed, 2 ** (int(np.ceil(np.log2(len(speed)))) + 4)))
    spectrum /= spectrum.max()
    passband = spectrum[: np.flatnonzero(spectrum >= 0.05)[-1] + 1]
    sparc = -np.hypot(1 / (len(passband) - 1), np.diff(passband)).sum()
    return [ldlj, sparc, (speed < 0.005).mean()]


path = Path(sys.argv[1])
successes = []
for status, rows in read_export(path) if path.is_dir() else read_recording(path):
    state = np.array([row["state"] for row in rows])
    jerk = compute_jerk(state[:, :3])
    travel = np.abs(np.diff(np.abs(state[:, 6:]).sum(axis=1))).sum()
    metrics = [
        len(rows) / 20,
        jerk.mean(),
        np.quantile(jerk, 0.95),
        compute_path_length(state[:, :3]),
        travel,
    ]
    metrics += compute_smoothness(state[:, :3], jerk)
    if "joint_pos" in rows[0]:
        joints = np.array([row["joint_pos"] for row in rows])
        metrics += [compute_jerk(joints).mean(), compute_path_length(joints)]
    if status == "success":
        successes.append(metrics)
print(len(successes), np.mean(successes, axis=0))
