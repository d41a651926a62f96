"""Read outcomes from `{checkpoint}/{scene}/{control_mode}/{env}/rob_*/{outcome}_obj_*.mp4`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions

FORMAT = "SimplerEnv videos"
REPEATED = ExclusionReason("repeated_video", "with a second video of the same outcome")

# The object's start is an episode number or a position. Episode statistics follow it.
_VIDEO_NAME = re.compile(
    r"(success|failure)_obj_(episode_\d+|-?[\d.]+(?:e-?\d+)?_-?[\d.]+(?:e-?\d+)?)(?:_.*)?\.mp4"
)
# The directory is the environment's id, followed by its build arguments.
_ENVIRONMENT_NAME = re.compile(r"(.*?-v\d+|.*)_?(.*)", re.DOTALL)
_COLUMNS = ("episode", "suite", "task", "variant", "start", "outcome", "video")
_LAYOUT_DEPTH = 4  # directories between a pose's directory and the checkpoint's, inclusive


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read the pose directories `paths`. No video is opened."""
    directories_by_checkpoint: dict[Path, list[Path]] = defaultdict(list)
    for path in map(Path.resolve, paths):
        if len(path.parents) <= _LAYOUT_DEPTH:
            cause = "The path is not {checkpoint}/{scene}/{control_mode}/{env}/rob_*."
            raise InputError(cause, "Keep SimplerEnv's directories.", path, code="unknown_layout")
        directories_by_checkpoint[path.parents[_LAYOUT_DEPTH - 1]].append(path)
    return [_build_source(*item) for item in directories_by_checkpoint.items()]


def _build_source(checkpoint: Path, directories: list[Path]) -> Source:
    rows = [row for directory in directories for row in _iter_rows(directory)]
    table = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    # The outcome is part of the name, so a rerun does not overwrite the earlier video.
    conflicts = table.filter(pl.col("outcome").n_unique().over("episode") > 1).sort("episode")
    if conflicts.height:
        raise InputError(
            "This episode has videos of both a success and a failure, from different runs.",
            "Remove the videos of the earlier run.",
            conflicts["video"][0],
            code="ambiguous_attempts",
        )
    distinct = table.unique("episode", keep="first", maintain_order=True)
    repeat_count = table.height - distinct.height
    return Source(
        checkpoint,
        FORMAT,
        distinct,
        excluded={REPEATED: repeat_count} if repeat_count else {},
        files=directories,
    )


def _iter_rows(directory: Path) -> Iterator[tuple[str, ...]]:
    scene, control_mode, environment = directory.parts[-_LAYOUT_DEPTH:-1]
    ((task, arguments), *_) = _ENVIRONMENT_NAME.findall(environment)
    pose, _, overlay = directory.name.partition("_rgb_overlay_")
    # SimplerEnv reports its two protocols separately. Only visual matching overlays an image.
    suite = "variant aggregation" if overlay == "None" else "visual matching"
    variant = "/".join(filter(None, [scene, arguments]))
    for video in sorted(directory.iterdir()):
        if match := _VIDEO_NAME.fullmatch(video.name):
            start = f"{pose}/{overlay}/{match[2]}"
            episode = f"{scene}/{control_mode}/{environment}/{start}"
            yield episode, suite, task, variant, start, match[1], str(video)
