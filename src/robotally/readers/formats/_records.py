"""Read records, which are dictionaries of scalars, through the table reader."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import read_with_rank
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.headers import resolve_field_name
from robotally.readers.tabular import read_frame

MAX_COLUMN_COUNT = 500

# The parts of a name that vary between the episodes of one run: timestamps, hashes, outcomes,
# numbers after an identifier's name, and the last number.
_EPISODE_PART = re.compile(
    r"\d{4}-?_?\d\d-?_?\d\d[-_T ]?\d\d[-_:]?\d\d[-_:]?\d\d|(?=[a-f]*\d)[0-9a-f]{8}[0-9a-f-]*"
    r"|success|failure|failed|fail|true|false"
    r"|(?<![a-z])(?:episode|ep|trial|rollout|seed|task|demo|env|instance|t|e|s)[-_=]?\d+|\d+(?=\D*$)",
    re.IGNORECASE,
)
_EPISODE_DIRECTORY = re.compile(r"(?i)(?:.*[-_])?(?:episode|ep|rollout|trial|seed)[-_]?\d+.*|\d+")


def read_records(
    records: Sequence[Mapping[str, Any]], path: Path, format_name: str, options: SourceOptions
) -> list[Source]:
    """Read `records`, which were decoded from `path`, as the rows of one table."""
    key_counts = Counter(key for record in records for key in record)
    # Rare keys are data, such as the names of objects, and not columns.
    keys = {key for key, _ in key_counts.most_common(MAX_COLUMN_COUNT)}
    keys |= {"success", "policy"} & key_counts.keys()
    try:
        columns = {
            key: _build_column([record.get(key) for record in records])
            for key in key_counts
            if key in keys and key[:1].isalpha()
        }
        frame = pl.DataFrame(columns)
    except UnicodeError as error:
        cause = "The file has a string that is not valid Unicode."
        raise InputError(cause, "Correct it.", path, code="invalid_encoding") from error
    return read_frame(frame, path, format_name, options)


def _build_column(values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types == {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(types) == 1:
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def get_run_key(path: Path) -> tuple[Path, str]:
    """Return the run's directory for the file of one episode, and the name that its files share."""
    directory = path.absolute().parent
    if _EPISODE_DIRECTORY.fullmatch(directory.name) and not re.search(r"\d", path.stem):
        return directory.parent, _EPISODE_PART.sub("", directory.name) + path.stem
    return directory, _EPISODE_PART.sub("", path.stem)


def read_episode_files(
    records_by_path: Mapping[Path, Mapping[str, Any]], format_name: str, options: SourceOptions
) -> list[tuple[Source, str]]:
    """Group files of one episode each into runs, and return each run's source and name.

    The files of a directory are one run, unless their names have several patterns, such as
    `act_ep1` and `pi0_ep1`, and the records have no task or policy.
    """
    run_keys = {path: get_run_key(path) for path in records_by_path}
    key_counts = Counter(run_keys.values())
    patterned_directories = {directory for (directory, _), count in key_counts.items() if count > 1}
    paths_by_run: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path, (directory, pattern) in run_keys.items():
        record = records_by_path[path]
        labels = {resolve_field_name(key): value for key, value in record.items()}
        pattern = pattern.replace(str(labels.get("task")), "")
        is_split = directory in patterned_directories and "policy" not in labels
        paths_by_run[directory, pattern.strip("-_ ") if is_split else ""].append(path)
    runs = []
    episode_options = replace(options, rows="episodes")
    for (directory, name), paths in paths_by_run.items():
        records = [
            {**records_by_path[path], "episode": str(path.absolute().relative_to(directory))}
            for path in paths
        ]
        read = partial(read_records, records, directory, format_name, episode_options)
        home = directory.parent if directory.name in ("json", "episodes") else directory
        for source in read_with_rank(read, directory, format_name, Rank.EPISODE_JSON):
            runs.append((replace(source, files=paths, policy_directory=home), name or "episodes"))
    return runs
