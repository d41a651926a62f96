"""diffusion_policy's `eval_log.json`: the maximum reward of each episode."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats._heads import is_damaged_json
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match by content, or by name if the content may be damaged."""
    if (
        path.name == "eval_log.json"
        and path.is_file()
        and (is_damaged_json(head) or b'/mean_score"' in head)
    ):
        return True
    return path.suffix.lower() == ".json" and b"sim_max_reward_" in head


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each of `paths`."""
    from robotally.readers.formats.diffusion_policy.sources import build_sources

    return build_sources(paths, options)
