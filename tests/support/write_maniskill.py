"""Write episodes as ManiSkill's `RecordEpisode` does, through h5py."""

import numpy as np
from support.datasets import build_success_flags, group_by_task, mark_last_step, write_json
from support.libraries import import_library
from support.study import EVERY_STATE, Format


def write_maniskill(
    directory,
    episodes,
    flags=build_success_flags,
    robots=("panda",),
    has_tcp=True,
    truncated_rows=None,
    **settings,
):
    """`flags` returns an episode's success flags. The state of robot i is scaled by i + 1.

    `truncated_rows` are the episodes that reach the step limit; by default, all failures.
    """
    for number, (task, task_episodes) in enumerate(group_by_task(episodes)):
        entries = []
        with import_library("h5py").File(directory / f"trajectory_{number}.h5", "w") as file:
            for episode_id, episode in enumerate(task_episodes):
                group, row_count = file.create_group(f"traj_{episode_id}"), episode.steps + 1
                group["actions"] = np.zeros((episode.steps, 8), np.float32)
                group["success"] = flags(episode)
                group["terminated"] = flags(episode)
                is_truncated = truncated_rows is None or episode_id in truncated_rows
                group["truncated"] = mark_last_step(episode) & ~flags(episode) & is_truncated
                if has_tcp:
                    pose = np.hstack([episode.ee, np.ones((row_count, 4))])
                    group["obs/extra/tcp_pose"] = pose.astype(np.float32)
                root, velocities = np.ones((row_count, 13)), np.ones((row_count, 9))
                state = np.hstack([root, episode.joints, np.abs(episode.fingers), velocities])
                for scale, robot in enumerate(robots, 1):
                    group[f"env_states/articulations/{robot}"] = state.astype(np.float32) * scale
                entries.append(
                    {
                        "episode_id": episode_id,
                        "episode_seed": 0,
                        "elapsed_steps": episode.steps,
                        "reset_kwargs": {},
                        "success": bool(flags(episode)[-1]),
                    }
                )
        environment = {"env_id": task, "env_kwargs": settings, "max_episode_steps": 10_000}
        index = {"env_info": environment, "episodes": entries}
        write_json(directory / f"trajectory_{number}.json", index)


FORMATS = [Format("ManiSkill", "maniskill", write_maniskill, ["*.h5", "*.json"], rows=EVERY_STATE)]
