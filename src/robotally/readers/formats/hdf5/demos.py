"""Index the episodes of each file: their names, lengths, success flags and subsets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from robotally.core.errors import InputError
from robotally.core.parallel.processes import map_in_processes
from robotally.readers.formats._datasets.h5 import Hdf5File, open_hdf5
from robotally.readers.formats.hdf5.dialects import (
    LIBERO,
    ROBOSUITE,
    Dialect,
    Header,
    detect_dialect,
    read_header,
)
from robotally.readers.formats.hdf5.outcomes import SuccessEvidence, read_success_evidence
from robotally.readers.parsing.json_documents import RESTORE_REMEDY
from robotally.suites.libero import parse_task_name

FAILED_SUFFIX = "_failed"
_SECONDS_PER_FILE = 4e-4
_DEMO_NAME = re.compile(r"demo_(\d+)")


@dataclass(frozen=True)
class DemoFile:
    """The episodes of one file. `names` and `step_counts` are in numeric order of the names."""

    path: Path
    dialect: Dialect
    task: str | None
    suite: str | None
    names: Sequence[str]
    step_counts: Sequence[int]
    evidence: SuccessEvidence
    subsets: Mapping[str, str]


def index_files(paths: Sequence[Path]) -> tuple[list[DemoFile], dict[Path, list[str]]]:
    """Return the files that have episodes, and the member names of each other file."""
    # The estimate is capped because a large file is mostly images, which are not read.
    seconds = [_SECONDS_PER_FILE + min(path.stat().st_size * 1e-9, 0.01) for path in paths]
    results = [
        item for _, chunk in map_in_processes(_index_chunk, paths, seconds) for item in chunk
    ]
    demo_files = [result for result in results if isinstance(result, DemoFile)]
    other_files = {
        path: result
        for path, result in zip(paths, results, strict=True)
        if isinstance(result, list)
    }
    # One of Isaac Lab's two files is empty if all episodes have the same outcome.
    demo_paths = {file.path for file in demo_files}
    for path, names in other_files.items():
        if not names and get_companion_path(path) not in demo_paths:
            raise InputError("The HDF5 file has no episodes.", file=path, code="no_episodes")
    return demo_files, {path: names for path, names in other_files.items() if names}


def get_companion_path[PathType: PurePath](path: PathType) -> PathType:
    """Map between Isaac Lab's file of successes, X.hdf5, and of failures, X_failed.hdf5."""
    if path.stem.endswith(FAILED_SUFFIX):
        return path.with_name(path.stem.removesuffix(FAILED_SUFFIX) + path.suffix)
    return path.with_name(path.stem + FAILED_SUFFIX + path.suffix)


def _index_chunk(paths: Sequence[Path]) -> list[DemoFile | list[str]]:
    """Return each file's episodes, or its member names if it has none."""
    results: list[DemoFile | list[str]] = []
    header_cache: dict[tuple[str, ...], Header] = {}
    dialect_cache: dict[object, Dialect] = {}
    for path in paths:
        with open_hdf5(path) as file:
            root_members = file.list_children("/")
            members = file.list_children("data") if file.is_group("data") else None
            numbers = {
                m[0]: int(m[1]) for name in members or [] if (m := _DEMO_NAME.fullmatch(name))
            }
            if numbers:
                names = sorted(numbers, key=numbers.__getitem__)
                header = read_header(file, header_cache)
                has_masks = "mask" in root_members
                results.append(_index_demos(file, header, names, has_masks, dialect_cache))
            elif members != [] and any(name.startswith("traj_") for name in root_members):
                cause = f"The file is missing or corrupt, and ManiSkill's {path.name} requires it."
                index_path = path.with_suffix(".json")
                raise InputError(cause, RESTORE_REMEDY, index_path, code="missing_file")
            else:
                results.append(root_members if members is None else members)
    return results


def _index_demos(
    file: Hdf5File,
    header: Header,
    names: Sequence[str],
    has_masks: bool,
    dialect_cache: dict[object, Dialect],
) -> DemoFile:
    groups = [f"data/{name}" for name in names]
    # Detection opens every array, which costs more than reading a short episode.
    cache_key = (file.path.parent, id(header), *file.list_descendants(groups[0]))
    dialect = dialect_cache.get(cache_key) or detect_dialect(file, groups[0], header)
    if dialect.name != ROBOSUITE:  # robosuite's rate is derived from each file's data
        dialect_cache[cache_key] = dialect
    columns = [name for name, _ in dialect.widths if not name.startswith("initial_state/")]
    if not columns:
        raise InputError(f"{groups[0]} has no steps.", RESTORE_REMEDY, file.path, code="no_steps")
    step_array = "actions" if "actions" in columns else columns[0]
    evidence = read_success_evidence(file, groups, dialect)
    return DemoFile(
        file.path,
        dialect,
        header.task or (parse_task_name(file.path) if dialect.name == LIBERO else None),
        header.suite,
        names,
        evidence.step_counts or [file.count_rows(f"{group}/{step_array}") for group in groups],
        evidence,
        _read_subsets(file) if has_masks else {},
    )


def _read_subsets(file: Hdf5File) -> dict[str, str]:
    """Return for each episode the names of the masks that list it, joined with "+"."""
    masks_by_demo: dict[str, list[str]] = {}
    for mask in file.list_children("mask"):
        for name in file.read_strings(f"mask/{mask}"):
            masks_by_demo.setdefault(name, []).append(mask)
    return {name: "+".join(sorted(masks)) for name, masks in masks_by_demo.items()}
