"""Write episodes as robomimic, robosuite, LIBERO and Isaac Lab do, through h5py."""

import json

import numpy as np
from support.datasets import build_success_flags, group_by_task, mark_last_step
from support.libraries import import_library
from support.study import BEFORE_EACH_ACTION, RATE, Format


def write_hdf5(path, attributes, demos):
    """`demos` maps group names to their arrays; a key that starts with "@" is an attribute."""
    with import_library("h5py").File(path, "w") as file:
        data = file.create_group("data")
        for name, value in attributes.items():
            data.attrs[name] = value if isinstance(value, str) else json.dumps(value)
        for name, members in demos.items():
            group = data.create_group(name)
            for key, value in members.items():
                (group.attrs if key[0] == "@" else group)[key.lstrip("@")] = value


def build_robomimic_demo(episode):
    return {
        "actions": np.zeros((episode.steps, 7)),
        "rewards": build_success_flags(episode).astype(float),
        "dones": mark_last_step(episode).astype(int),
        "obs/robot0_eef_pos": episode.ee[:-1],
        "obs/robot0_joint_pos": episode.joints[:-1],
        "obs/robot0_joint_pos_cos": np.cos(episode.joints[:-1]),
        "obs/robot0_gripper_qpos": episode.fingers[:-1],
        "obs/agentview_image": np.zeros((episode.steps, 2, 2, 3), np.uint8),
        "next_obs/robot0_eef_pos": episode.ee[1:],
    }


def build_robomimic_header(task, **settings):
    settings = {"control_freq": RATE, "robots": ["Panda"], "reward_shaping": False, **settings}
    return {"env_args": {"env_name": task, "type": 1, "env_kwargs": settings}}


def write_robomimic(directory, episodes):
    for number, (task, group) in enumerate(group_by_task(episodes)):
        demos = {f"demo_{episode.number}": build_robomimic_demo(episode) for episode in group}
        write_hdf5(directory / f"low_dim_{number}.hdf5", build_robomimic_header(task), demos)


def build_robosuite_demo(episode):
    times = np.arange(episode.steps + 1)[:, None] / RATE
    states = np.hstack([times, episode.joints, episode.fingers, episode.ee])[:-1]
    return {"states": states, "actions": np.zeros((episode.steps, 7))}


def write_robosuite(directory, episodes):
    for number, (task, group) in enumerate(group_by_task(episodes)):
        header = {"env": task, "env_info": {"env_name": task, "robots": "Panda"}}
        demos = {f"demo_{episode.number}": build_robosuite_demo(episode) for episode in group}
        write_hdf5(directory / f"demo_{number}.hdf5", header, demos)


def _build_libero_demo(episode):
    return {
        "actions": np.zeros((episode.steps, 7)),
        "rewards": mark_last_step(episode).astype(np.uint8),
        "dones": mark_last_step(episode).astype(np.uint8),
        "obs/ee_pos": episode.ee[1:],
        "obs/ee_ori": -episode.ee[1:] * 9,
        "obs/ee_states": np.hstack([episode.ee[1:], -episode.ee[1:] * 9]),
        "obs/joint_states": episode.joints[1:],
        "obs/gripper_states": episode.fingers[1:],
    }


def write_libero(directory, episodes):
    for task, group in group_by_task(episodes):
        name = task.replace(" ", "_")
        header = {
            "problem_info": {"problem_name": "libero", "language_instruction": "a paraphrase"},
            "bddl_file_name": f"libero/libero/bddl_files/libero_10/KITCHEN_SCENE3_{name}.bddl",
        }
        demos = {f"demo_{episode.number}": _build_libero_demo(episode) for episode in group}
        write_hdf5(directory / f"{name}_demo.hdf5", header, demos)


def build_isaac_lab_demo(episode):
    joints = np.hstack([episode.joints, np.abs(episode.fingers)]).astype(np.float32)
    return {
        "@success": episode.success,
        "actions": np.zeros((episode.steps, 7), np.float32),
        "obs/eef_pos": episode.ee[:-1].astype(np.float32),
        "obs/gripper_pos": episode.fingers[:-1].astype(np.float32),
        "obs/joint_pos": joints[:-1] - 0.5,
        "initial_state/articulation/robot/joint_position": joints[:1],
        "states/articulation/robot/joint_position": joints[1:],
    }


def write_isaac_lab(directory, episodes, has_sim_args=True, name="dataset"):
    for number, (task, group) in enumerate(group_by_task(episodes)):
        arguments = {"env_name": task, "type": 2}
        arguments |= {"sim_args": {"dt": 0.01, "decimation": 5}} if has_sim_args else {}
        for success, suffix in [(True, ""), (False, "_failed")]:
            selected = [episode for episode in group if episode.success == success]
            demos = {f"demo_{i}": build_isaac_lab_demo(e) for i, e in enumerate(selected)}
            write_hdf5(directory / f"{name}_{number}{suffix}.hdf5", {"env_args": arguments}, demos)


FORMATS = [
    Format("robomimic", "hdf5", write_robomimic, ["*.hdf5"], rows=BEFORE_EACH_ACTION),
    Format(
        "robosuite",
        "hdf5",
        write_robosuite,
        ["*.hdf5"],
        ("joints", "fingers"),
        BEFORE_EACH_ACTION,
        outcomes=False,
    ),
    Format("LIBERO", "hdf5", write_libero, ["*.hdf5"], outcomes=False),
    Format(
        "Isaac Lab", "hdf5", write_isaac_lab, ["*0.hdf5", "*_failed.hdf5"], rows=BEFORE_EACH_ACTION
    ),
]
