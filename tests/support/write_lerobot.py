"""Write episodes as LeRobot datasets and evaluation recordings, through pyarrow as LeRobot does."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from support.datasets import (
    ARM_JOINTS,
    FINGER_JOINTS,
    build_arrow_table,
    build_success_flags,
    group_by_task,
    stack_state,
    write_json,
    write_json_lines,
)
from support.study import BEFORE_EACH_ACTION, RATE, Format

STATE_NAMES = ["x", "y", "z", *ARM_JOINTS, *FINGER_JOINTS]
CAMERA = "observation.images.top"


def write_lerobot(
    directory,
    episodes,
    version="v3.0",
    fps=RATE,
    state=stack_state,
    names=STATE_NAMES,
    robot="panda",
    columns=lambda episode: {"next.success": build_success_flags(episode)},
    episodes_per_file=4,
):
    """`state` and `columns` return an episode's state matrix and its additional columns."""
    tasks = list(dict.fromkeys(episode.task for episode in episodes))
    is_v2 = version.startswith("v2")
    tables, entries, first_index = [], [], 0
    for number, episode in enumerate(episodes):
        frames = np.arange(episode.steps)
        values = state(episode)[:-1].astype(np.float32)
        steps = {
            "action": values + 1,
            "observation.state": values,
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full(episode.steps, number),
            "index": frames + first_index,
            "task_index": np.full(episode.steps, tasks.index(episode.task)),
        }
        tables.append(build_arrow_table(steps | columns(episode)))
        entries.append({"episode_index": number, "tasks": [episode.task], "length": episode.steps})
        first_index += episode.steps
    data_template = "chunk-{chunk_index:03d}/file-{file_index:03d}"
    video_template = "{video_key}/" + data_template
    if is_v2:
        data_template = "chunk-{episode_chunk:03d}/episode_{episode_index:06d}"
        video_template = data_template.replace("/", "/{video_key}/")
        episodes_per_file = 1
    info = {
        "codebase_version": version,
        "robot_type": robot,
        "total_episodes": len(episodes),
        "chunks_size": 1000,
        "fps": fps,
        "data_path": f"data/{data_template}.parquet",
        "video_path": f"videos/{video_template}.mp4",
        "features": {
            CAMERA: {"dtype": "video", "shape": [4, 4, 3], "names": None},
            "observation.state": {"dtype": "float32", "names": names},
            "next.success": {"dtype": "bool", "shape": [1], "names": None},
        },
    }
    write_json(directory / "meta/info.json", info)
    _write_data_files(directory, info, tables, episodes_per_file)
    if is_v2:
        write_json_lines(directory / "meta/episodes.jsonl", entries)
        task_entries = [{"task_index": index, "task": task} for index, task in enumerate(tasks)]
        write_json_lines(directory / "meta/tasks.jsonl", task_entries)
    elif episodes:
        _write_v3_index(directory / "meta", entries, tasks, episodes_per_file)


def _write_data_files(directory, info, tables, episodes_per_file):
    for first in range(0, len(tables), episodes_per_file):
        fields = {"episode_chunk": first // 1000, "episode_index": first, "chunk_index": 0}
        fields |= {"file_index": first // episodes_per_file, "video_key": CAMERA}
        data, video = (directory / info[k].format(**fields) for k in ("data_path", "video_path"))
        for path in (data, video):
            path.parent.mkdir(parents=True, exist_ok=True)
        video.write_bytes(b"not a video")
        with pq.ParquetWriter(data, tables[0].schema) as writer:
            for table in tables[first : first + episodes_per_file]:
                writer.write_table(table)


def _write_v3_index(directory, entries, tasks, episodes_per_file):
    for number, entry in enumerate(entries):
        for prefix in ("data", f"videos/{CAMERA}"):
            entry[f"{prefix}/chunk_index"] = 0
            entry[f"{prefix}/file_index"] = number // episodes_per_file
        entry["stats/action/max"] = [1.0]
    (directory / "episodes/chunk-000").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(entries), directory / "episodes/chunk-000/file-000.parquet")
    pd.DataFrame({"task_index": range(len(tasks))}, tasks).to_parquet(directory / "tasks.parquet")


def write_lerobot_evaluation(
    directory, episodes, suite="kitchen", saves_failures=True, task_ids=None, seeds=False, **options
):
    """Write one recording per episode, and `eval_info.json`, which has `seeds` since 0.7."""
    per_task = []
    for index, (_, group) in enumerate(group_by_task(episodes)):
        task_id = task_ids[index] if task_ids else index
        for number, episode in enumerate(group):
            saved = [episode] if episode.success or saves_failures else []
            write_lerobot(
                directory / f"recordings/{suite}_{task_id}/env_{number}", saved, **options
            )
        metrics = {"successes": [episode.success for episode in group]}
        if seeds:
            metrics["per_episode"] = [
                {"episode_ix": number, "success": episode.success, "seed": 1000 + number}
                for number, episode in enumerate(group)
            ]
        per_task.append({"task_group": suite, "task_id": task_id, "metrics": metrics})
    write_json(directory / "eval_info.json", {"per_task": per_task, "per_group": {}, "overall": {}})


_V2_FILES = ["meta/info.json", "meta/episodes.jsonl", "data/*/*1.parquet"]
_V3_FILES = ["meta/info.json", "meta/episodes/*/*.parquet", "data/*/*1.parquet"]
_EVALUATION_FILES = ["eval_info.json", "recordings/*/env_1/data/*/*"]
FORMATS = [
    Format(f"LeRobot {name}", "lerobot", write, files, rows=BEFORE_EACH_ACTION)
    for name, write, files in [
        ("v2.0", partial(write_lerobot, version="v2.0"), _V2_FILES),
        ("v2.1", partial(write_lerobot, version="v2.1"), _V2_FILES),
        ("v3.0", write_lerobot, _V3_FILES),
        ("evaluation", write_lerobot_evaluation, _EVALUATION_FILES),
    ]
]
