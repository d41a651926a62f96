"""Print the seconds per recorded step: python recording_steps.py recorder|lists DIRECTORY."""

import sys
import tempfile
import time

import numpy as np

from robotally_client import Recorder

EPISODE_COUNT, STEP_COUNT = 500, 200
method, parent_directory = sys.argv[1:]
state = np.random.default_rng(0).random(12)

with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
    start_time = time.perf_counter()
    if method == "recorder":
        with Recorder(directory, policy="p", rate=20) as recorder:
            for number in range(EPISODE_COUNT):
                with recorder.episode(number, task="t") as episode:
                    for _ in range(STEP_COUNT):
                        episode.step(ee=state[:3], joints=state[3:10], fingers=state[10:])
                    episode.finish(True)
    else:
        for number in range(EPISODE_COUNT):
            ee, joints, fingers = [], [], []
            for _ in range(STEP_COUNT):
                ee.append(state[:3].copy())
                joints.append(state[3:10].copy())
                fingers.append(state[10:].copy())
            np.savez(f"{directory}/{number}.npz", ee=ee, joints=joints, fingers=fingers)
    print((time.perf_counter() - start_time) / (EPISODE_COUNT * STEP_COUNT))
