"""Compute the motion metrics in a plain script, with the library that each format uses.

Usage: dataset_motion.py FORMAT DIRECTORY [LABELS] [-]. With "-" it only loads the arrays.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np

RATE = 20


def to_matrix(column):
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def read_lerobot(directory):
    import pyarrow.parquet as pq

    for path in sorted(directory.glob("**/data/*/*.parquet")):
        table = pq.read_table(path, columns=["episode_index", "observation.state", "next.success"])
        bounds = np.flatnonzero(np.diff(table["episode_index"].to_numpy())) + 1
        states = np.split(to_matrix(table["observation.state"]).astype(float), bounds)
        for state, flags in zip(
            states, np.split(table["next.success"].to_numpy(), bounds), strict=True
        ):
            yield flags.any(), state[:, :3], state[:, 3:10], np.abs(state[:, 10:]).sum(axis=1)


def read_positronic(directory):
    import pyarrow.parquet as pq

    for episode in sorted(directory.glob("*/*")):
        static = json.loads((episode / "static.json").read_text())
        json.loads((episode / "meta.json").read_text())
        names = ["robot_state.ee_pose", "robot_state.q", "grip"]
        pose, joints, grip = (pq.read_table(episode / f"{name}.parquet")["value"] for name in names)
        success = static["eval.outcome"] == "Success"
        yield success, to_matrix(pose)[:, :3], to_matrix(joints), 1 - grip.to_numpy()


def iter_demos(directory):
    import h5py

    for path in sorted(directory.glob("*.hdf5")):
        with h5py.File(path) as file:
            json.loads(file["data"].attrs["env_args"])
            yield from file["data"].values()


def read_robomimic(directory):
    for demo in iter_demos(directory):
        names = ["eef_pos", "joint_pos", "gripper_qpos"]
        ee, joints, fingers = (demo[f"obs/robot0_{name}"][()] for name in names)
        yield demo["rewards"][()].any(), ee, joints, np.abs(fingers).sum(axis=1)


def read_isaac_lab(directory):
    for demo in iter_demos(directory):
        names = ["obs/eef_pos", "states/articulation/robot/joint_position", "obs/gripper_pos"]
        ee, joints, fingers = (demo[name][()].astype(float) for name in names)
        yield demo.attrs["success"], ee, joints[:, :7], np.abs(fingers).sum(axis=1)


def read_maniskill(directory):
    import h5py

    for path in sorted(directory.glob("*.json")):
        with h5py.File(path.with_suffix(".h5")) as file:
            for episode in json.loads(path.read_text())["episodes"]:
                group = file[f"traj_{episode['episode_id']}"]
                state = group["env_states/articulations/panda"][()].astype(float)
                ee = group["obs/extra/tcp_pose"][()][:, :3].astype(float)
                yield episode["success"], ee, state[:, 13:20], state[:, 20:22].sum(axis=1)


def read_ros(directory, labels):
    from rosbags.highlevel import AnyReader

    times, rows = {"/joint_states": [], "/ee_pose": []}, {"/joint_states": [], "/ee_pose": []}
    with AnyReader([directory / "run"]) as reader:
        origin = reader.start_time
        for connection, time, raw in reader.messages():
            message = reader.deserialize(raw, connection.msgtype)
            times[connection.topic].append(time)
            if connection.topic == "/ee_pose":
                point = message.pose.position
                rows["/ee_pose"].append((point.x, point.y, point.z))
            else:
                rows["/joint_states"].append(message.position)
    series = [((np.array(times[topic]) - origin) / 1e9, np.array(rows[topic])) for topic in rows]
    with labels.open() as file:
        for segment in csv.DictReader(file):
            bounds = [float(segment["start_s"]) - 1e-6, float(segment["end_s"]) + 1e-6]
            joints, ee = (values[slice(*np.searchsorted(t, bounds))] for t, values in series)
            yield (
                segment["outcome"] == "pass",
                ee,
                joints[:, :7],
                np.abs(joints[:, 7:9]).sum(axis=1),
            )


def compute_norms(values, order):
    return np.linalg.norm(np.diff(values, order, axis=0), axis=1) * RATE**order


def compute_metrics(ee, joints, opening):
    speed, jerk = compute_norms(ee, 1), compute_norms(ee, 3)
    spectrum = np.abs(np.fft.rfft(speed, 2 ** (int(np.ceil(np.log2(len(speed)))) + 4)))
    spectrum /= spectrum.max()
    band = spectrum[: np.flatnonzero(spectrum >= 0.05)[-1] + 1]
    return [
        len(ee) / RATE,
        jerk.mean(),
        np.quantile(jerk, 0.95),
        speed.sum() / RATE,
        compute_norms(joints, 3).mean(),
        compute_norms(joints, 1).sum() / RATE,
        np.abs(np.diff(opening)).sum(),
        -np.log((len(speed) / RATE) ** 3 / speed.max() ** 2 * (jerk**2).sum() / RATE),
        -np.hypot(1 / max(len(band) - 1, 1), np.diff(band)).sum(),
        (speed < 0.005).mean(),
    ]


read_episodes = globals()[f"read_{sys.argv[1]}"]
episodes = read_episodes(*(Path(path) for path in sys.argv[2:] if path != "-"))
if sys.argv[-1] == "-":
    print(sum(1 for _ in episodes))
else:
    measured = [(success, compute_metrics(*signals)) for success, *signals in episodes]
    print(np.mean([values for success, values in measured if success], axis=0))
