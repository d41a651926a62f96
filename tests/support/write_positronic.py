"""Write episodes as a Positronic dataset."""

import numpy as np
from support.datasets import EPOCH_NS, STEP_NS, write_json, write_parquet
from support.study import EVERY_STATE, RATE, Format


def write_episode(root, number, static, signals=(), duration_s=10.0, **meta):
    """Return the episode's directory. `signals` maps names to (times in ns, values)."""
    directory = root / f"{number // 1000 * 1000:012d}" / f"{number:012d}"
    identity = {"uid": f"{root.name}-{number}", "created_ts_ns": EPOCH_NS + number * 10**12}
    duration = {} if duration_s is None else {"duration_ns": round(duration_s * 1e9)}
    write_json(directory / "meta.json", {"schema_version": 1, **identity, **duration, **meta})
    write_json(directory / "static.json", static)
    for name, (times, values) in dict(signals).items():
        write_parquet(directory / f"{name}.parquet", {"timestamp": times, "value": values})
    return directory


def write_positronic(root, episodes):
    for episode in episodes:
        times = EPOCH_NS + np.arange(episode.steps + 1) * STEP_NS
        pose = np.hstack([episode.ee, np.tile([1.0, 0, 0, 0], (len(times), 1))])
        signals = {
            "robot_state.ee_pose": (times, pose),
            "robot_state.q": (times, episode.joints),
            "robot_command.pose": (times, pose * 2),
            "grip": (times, 1 - episode.gripper[:, 0]),
        }
        static = {"task": episode.task, "eval.outcome": "Success" if episode.success else "Fail"}
        directory = write_episode(root, episode.number, static, signals, episode.steps / RATE)
        write_parquet(directory / "image.wrist.frames.parquet", {"ts_ns": times})
        (directory / "image.wrist.mp4").write_bytes(b"not a video")


_FILES = ["*/*1/static.json", "*/*1/meta.json", "*/*1/robot_state.q.parquet"]
_SIGNALS = ("ee", "joints", "gripper")
FORMATS = [Format("Positronic", "positronic", write_positronic, _FILES, _SIGNALS, EVERY_STATE)]
