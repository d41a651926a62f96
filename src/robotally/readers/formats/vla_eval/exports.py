"""Exported steps: `episodes/<benchmark>/task0000_ep0000_<status>.jsonl`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.readers.formats.vla_eval.model import Config, Episode, Header, Run
from robotally.readers.formats.vla_eval.signatures import EXPORT_NAME
from robotally.readers.parsing.json_documents import check_last_line

FORMAT = "vla-eval steps"

_DEFAULT_TEMPLATE = "{benchmark_safe_name}/task{task_idx:04d}_ep{episode_id:04d}_{status}"
_PLACEHOLDER = re.compile(r"\{(\w+)(?::0(\d)d?|:d)?\}")
_ADD_RESULTS_REMEDY = "Add the run's recording or aggregate to the input."


def fetch_exported_steps(paths: Sequence[Path], first_step_only: bool) -> Iterator[bytes]:
    """Yield the content of each of `paths`, or only its first line."""
    for path in paths:
        try:
            with path.open("rb") as file:
                yield file.readline() if first_step_only else file.read()
        except OSError as error:
            cause = f"Cannot read the file ({error.strerror})."
            raise InputError(cause, file=path, code="unreadable_file") from error


def iter_export_paths(run: Run, episodes: Iterable[Episode]) -> Iterator[Path]:
    """Yield the path to which the aggregate `run` exports each of `episodes`."""
    template = (run.header.config.recording or {}).get("filename_stem") or _DEFAULT_TEMPLATE
    parts = _PLACEHOLDER.split(f"{template}.jsonl")
    widths = [int(width or 0) for width in parts[2::3]]
    placeholders = list(zip(parts[1::3], widths, parts[3::3], strict=True))
    directory, safe_name = _get_export_directory(run), run.header.safe_name
    for episode in episodes:
        values = episode.context | {
            "episode_id": episode.number,
            "status": episode.status or "fail",
            "benchmark_safe_name": safe_name,
        }
        segments = (str(values.get(key)).zfill(width) + text for key, width, text in placeholders)
        yield directory / (parts[0] + "".join(segments))


def attach_exported_steps(run: Run) -> list[Path]:
    """Set the step locations of the aggregate `run`, and return all the paths that were tried."""
    if not _get_export_directory(run).is_dir():
        return []
    paths = list(iter_export_paths(run, run.episodes))
    for episode, path in zip(run.episodes, paths, strict=True):
        if path.is_file():
            episode.step_location = check_last_line(path)
            run.files.append(path)
    if len(set(run.files)) < len(run.files):
        run.add_diagnostic(
            "exports_overwritten",
            f"The exported steps of {run.path.name} are not read, because several episodes were "
            "exported to one file name. Read the SQLite recording for motion metrics.",
        )
        for episode in run.episodes:
            episode.step_location = None
    return paths


def _get_export_directory(run: Run) -> Path:
    """Use only the name of `output_dir`, which is usually a path inside a container."""
    configured = (run.header.config.recording or {}).get("output_dir")
    return run.directory / Path(str(configured or "episodes")).name


def build_export_runs(paths: Iterable[Path]) -> list[Run]:
    """Return one run for each directory of exports that have no recording and no aggregate."""
    episodes_by_directory: dict[Path, dict[tuple[int, int], Episode]] = defaultdict(dict)
    for path in sorted(paths):
        name_match = EXPORT_NAME.fullmatch(path.name)
        if not name_match:
            cause = "The file holds steps exported by vla-eval, but its name identifies no episode."
            raise InputError(cause, _ADD_RESULTS_REMEDY, path, code="unidentified_export")
        task_index, number = int(name_match[1]), int(name_match[2])
        episodes = episodes_by_directory[path.parent]
        if previous := episodes.get((task_index, number)):
            cause = f"This file and {previous.step_location.name} are two attempts at one episode."
            raise InputError(cause, _ADD_RESULTS_REMEDY, path, code="ambiguous_attempts")
        episodes[task_index, number] = Episode(
            task=f"task{name_match[1]}",
            number=number,
            status=name_match[3],
            context={"task_idx": task_index},
            step_location=check_last_line(path),
        )
    return [
        _build_export_run(directory, list(episodes.values()))
        for directory, episodes in episodes_by_directory.items()
    ]


def _build_export_run(directory: Path, episodes: list[Episode]) -> Run:
    absolute = directory.absolute()
    header = Header(benchmark=absolute.name, config=Config(benchmark=absolute.name))
    run_directory = absolute.parent.parent if absolute.parent.name == "episodes" else directory
    files = [episode.step_location for episode in episodes]
    run = Run(directory, FORMAT, header, episodes, fetch_exported_steps, run_directory, files)
    run.add_diagnostic(
        "exports_only",
        f"The input has only exported steps for {absolute.name} "
        f"({format_count(len(files), 'file')}). An episode that raised an error before its first "
        "step has no file, so success may be overstated, and tasks and conditions have no names. "
        + _ADD_RESULTS_REMEDY,
        file_count=len(files),
    )
    return run
