"""Write episodes as RoboLab's evaluation runner does."""

import numpy as np
from support.datasets import group_by_task, write_json, write_json_lines
from support.study import RATE, Format
from support.write_hdf5 import write_hdf5


def build_result(task, number, success=True, **fields):
    return {
        "env_name": task,
        "task_name": task,
        "run_name": f"{task}_{number // 2}",
        "run": number // 2,
        "episode": number,
        "env_id": number % 2,
        "policy": "pi05",
        "instruction": "Do it, please",
        "success": success,
        "episode_step": 30,
        "dt": 1 / RATE,
        "events": {},
        **fields,
    }


def write_robolab(directory, episodes, build_gripper=lambda episode: np.abs(episode.fingers)):
    """Write runs of two parallel environments. `build_gripper` returns the gripper's joints."""
    results = []
    for task, group in group_by_task(episodes):
        write_json(directory / task / "env_cfg.json", {"decimation": 8})
        demos_by_run = {}
        for number, episode in enumerate(group):
            run, env_id = divmod(number, 2)
            joints = np.hstack([episode.joints, build_gripper(episode)])
            demos_by_run.setdefault(run, {})[f"demo_{env_id}"] = {
                "actions": np.zeros((episode.steps, 8)),
                "ee_pose/position": episode.ee[1:],
                "initial_state/articulation/robot/joint_position": joints[:1],
                "states/articulation/robot/joint_position": joints[1:],
            }
            log = {"schema_version": 2, "success": episode.success, "events": []}
            write_json(directory / task / f"log_{run}_env{env_id}.json", log)
            (directory / task / f"Do_it_please_{run}_env{env_id}.mp4").write_bytes(b"not a video")
            results.append(build_result(task, number, episode.success, episode_step=episode.steps))
        for run, demos in demos_by_run.items():
            write_hdf5(directory / task / f"run_{run}.hdf5", {}, demos)
    write_json_lines(directory / "episode_results.jsonl", results)


_FILES = ["episode_results.jsonl", "*/run_0.hdf5", "*/log_0_env1.json"]
FORMATS = [Format("RoboLab", "robolab", write_robolab, _FILES)]
