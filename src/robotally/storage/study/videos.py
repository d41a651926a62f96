"""The videos of a run directory."""

import hashlib
from pathlib import Path

from robotally.core.files import open_atomic_output
from robotally_client.rollout.specs import Job

VIDEO_DIRECTORY = "videos"


def save_video(run_directory: Path, job: Job, content: bytes) -> str:
    """Write the MP4 file of `job`, and return its path relative to `run_directory`.

    The name is a hash, because labels may hold any character. A repeated job replaces its file.
    """
    name = f"{hashlib.sha256(repr(tuple(job)).encode()).hexdigest()[:24]}.mp4"
    (run_directory / VIDEO_DIRECTORY).mkdir(exist_ok=True)
    with open_atomic_output(run_directory / VIDEO_DIRECTORY / name) as temporary_path:
        temporary_path.write_bytes(content)
    return f"{VIDEO_DIRECTORY}/{name}"
