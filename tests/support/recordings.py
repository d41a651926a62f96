"""Recordings and step tables for the tests of the recorder and the store."""

from pathlib import Path

import numpy as np
import polars as pl

from robotally_client import Recorder

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def record_successes(directory, episode_count=3, close=True):
    """Record successful episodes of 5 steps, and return the recorder."""
    recorder = Recorder(directory, policy="p", rate=10)
    for _ in range(episode_count):
        with recorder.episode() as episode:
            for step in range(5):
                episode.step(ee=[step, 0, 0])
            episode.finish(True)
    if close:
        recorder.close()
    return recorder


def record_mixed_episodes(directory):
    """Record 5 finished episodes and 1 interrupted one, with every feature that a store keeps."""
    rng = np.random.default_rng(0)
    with Recorder(directory, policy="sim", rate=20, units={"joints": "deg"}) as recorder:
        for number in range(4):
            with recorder.episode(number, task="cups", items_total=2, side="left") as episode:
                for step in range(8 + number):
                    episode.step(ee=rng.random(3), joints=rng.random(2), initial=not step)
                episode.event("place")
                episode.finish(number % 2, start=number)
        recorder.episode("never finished")
    with Recorder(directory, policy="real") as recorder:
        episode = recorder.episode(0, task="cups")
        for step in range(40):
            episode.step(ee=rng.random(3), t=step / 20)
            episode.step(gripper=rng.random(), t=step / 25)
        episode.finish("safety_stop")
    return directory


def build_random_walk(scale, policy):
    """Return a step table of two episodes, with positions in an unstated unit of `scale`."""
    positions = np.random.default_rng(0).random((40, 3)).cumsum(axis=0) * scale
    return pl.DataFrame(positions, ["ee_x", "ee_y", "ee_z"]).with_columns(
        policy=pl.lit(policy),
        episode=pl.int_range(40) // 20,
        t=pl.int_range(40) % 20 / 10,
        joint_0=pl.col("ee_x") / scale / 100,
        success=True,
    )
