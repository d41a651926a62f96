"""Drop logs, documents and arrays that may repeat the results of a more structured file."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.account import Unused
from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.readers.parsing.outcomes import parse_outcome

# Directories that group the files of a run by type, and so do not distinguish runs.
_FILE_TYPE_DIRECTORIES = frozenset(
    ["log", "logs", "eval_logs", "json", "episodes", "results", "outputs", "metrics", "rollouts"]
)
_GROUPINGS = ((), (FILE,), ("policy",), ("suite",), ("policy", "suite"), ("policy", "task"))

_NO_RESULT_CODES = ("no_result_table", "no_outcome_array", "not_episode_table", "own_output")
_REASONS = {
    "redundant_file": "other files have the same counts",
    "ambiguous_file": "other results in the same directory may be of the same run",
    "auxiliary_file": "the input has results in a more structured format",
}

type _Counts = tuple[int, int]  # successes, episodes


class Rank(IntEnum):
    """The values of `Source.rank`. A source can be displaced only by one of a lower rank."""

    PRIMARY = 0
    NESTED_JSON = 1
    EPISODE_JSON = 2
    LOG = 3
    SUMMARY = 4
    ARRAY = 5
    PROSE = 6


def drop_secondary_sources(
    sources: Sequence[Source], named_paths: Collection[Path]
) -> list[Source]:
    """Return `sources`, with an empty source and a diagnostic for each one that is displaced.

    A source is displaced by one of a lower rank in the same directory, or by one above or below
    its directory that has the same counts. A file in `named_paths` is displaced only by equal
    counts. Arrays and prose that were not named are displaced by any other results.

    Raises:
        InputError: The `deferred_error` of a source that is not displaced. That of an array
            or a document is raised only if its file was named, or if there is nothing else to read.
    """
    if not any(source.rank or source.deferred_error for source in sources):
        return list(sources)
    named = set(map(_make_absolute, named_paths))
    displaced: dict[str, list[int]] = defaultdict(list)
    stray_errors: dict[int, InputError] = {}
    index = _ResultIndex()
    for rank in sorted({source.rank for source in sources}):
        retained = []
        for number, source in enumerate(sources):
            if source.rank != rank:
                continue
            is_named = _make_absolute(source.path) in named
            if source.deferred_error and rank >= Rank.ARRAY and not is_named:
                stray_errors[number] = source.deferred_error
            elif code := index.find_displacement(source, is_named):
                displaced[code].append(number)
            elif source.deferred_error:
                raise source.deferred_error
            else:
                retained.append(source)
        index.add_sources(retained)
    selected = list(sources)
    for code, numbers in displaced.items():
        diagnostic = _build_diagnostic(code, [sources[number] for number in numbers])
        for number in numbers:
            selected[number] = _clear_source(sources[number], code, _REASONS[code], [diagnostic])
    if stray_errors and not any(s.episodes.height or s.diagnostics for s in selected):
        raise min(stray_errors.values(), key=lambda error: error.code in _NO_RESULT_CODES)
    for number, error in stray_errors.items():
        # Most documents and arrays hold no results. One that may hold some gets a diagnostic.
        message = f"Not read: {error}"
        diagnostic = Diagnostic("unreadable_file", message, values={"code": error.code})
        diagnostics = [] if error.code in _NO_RESULT_CODES else [diagnostic]
        reason = error.cause.rstrip(".")
        code = "unknown_format" if error.code == "no_result_table" else error.code
        selected[number] = _clear_source(sources[number], code, reason, diagnostics)
    return selected


def _build_diagnostic(code: str, sources: Sequence[Source]) -> Diagnostic:
    files = list(dict.fromkeys(str(source.path) for source in sources))
    remedy = "" if code == "redundant_file" else " To read such a file, give its path."
    return Diagnostic(
        code,
        f"Not read, because {_REASONS[code]}: {format_list(files)}.{remedy}",
        severity="warning" if code == "ambiguous_file" else "note",
        values={"files": files},
    )


def _clear_source(source: Source, code: str, reason: str, diagnostics: list[Diagnostic]) -> Source:
    return Source(
        source.path,
        source.format if diagnostics else "",  # a source without a format is only listed
        pl.DataFrame(),
        diagnostics=diagnostics,
        files=source.files,
        unused=[Unused("file", str(source.path), (), code, reason)],
    )


class _ResultIndex:
    """The retained sources that have outcomes, by directory."""

    def __init__(self) -> None:
        self._sources: dict[Path, list[Source]] = defaultdict(list)
        self._counts: dict[Path, set[_Counts]] = {}
        self._has_episodes = False

    def add_sources(self, sources: Sequence[Source]) -> None:
        self._counts.clear()
        self._has_episodes |= any(source.episodes.height for source in sources)
        for source in sources:
            if source.episodes.height and {"outcome", "success"} & {*source.episodes.columns}:
                self._sources[get_run_directory(source.path)].append(source)

    def find_displacement(self, source: Source, is_named: bool) -> str | None:
        """Return the code of the reason for not reading `source`, or None if it is to be read."""
        if not source.rank or not (source.episodes.height or source.deferred_error):
            return None
        directory = get_run_directory(source.path)
        counts = _count_outcomes(source.episodes, ())
        for other in self._sources:
            is_related = other.is_relative_to(directory) or directory.is_relative_to(other)
            if is_related and counts & self._get_counts(other, source):
                return "redundant_file"
        neighbors = [s for s in self._sources.get(directory, []) if not s.from_counts]
        # A source that names its own policy is not pooled with its neighbors.
        is_ambiguous = neighbors and "policy" not in source.episodes.columns
        if is_named or not (is_ambiguous or (source.rank >= Rank.ARRAY and self._has_episodes)):
            return None
        if source.episodes.height and source.rank < Rank.ARRAY:
            return "ambiguous_file"
        return "auxiliary_file"

    def _get_counts(self, directory: Path, candidate: Source) -> set[_Counts]:
        """Return the counts of every group of episodes in `directory` that a file may repeat."""
        sources = self._sources[directory]
        if candidate.rank < Rank.SUMMARY and all(source.from_counts for source in sources):
            return set()  # the episodes are kept, and the counts are dropped as their summary
        if directory not in self._counts:
            tables = [source.episodes for source in sources]
            self._counts[directory] = {
                counts
                for table in tables
                for keys in _GROUPINGS
                for counts in _count_outcomes(table, keys)
            }
            totals = [counts for table in tables for counts in _count_outcomes(table, ())]
            self._counts[directory].add((sum(k for k, _ in totals), sum(n for _, n in totals)))
        return self._counts[directory]


def get_run_directory(path: Path) -> Path:
    """Return the directory of `path`, above any that only groups files by type, such as `logs`."""
    directory = _make_absolute(path if path.is_dir() else path.parent)
    return directory.parent if directory.name.casefold() in _FILE_TYPE_DIRECTORIES else directory


def _count_outcomes(table: pl.DataFrame, keys: Sequence[str]) -> set[_Counts]:
    column = next((name for name in ("success", "outcome") if name in table.columns), None)
    if column is None or table.schema[column].is_nested():
        return set()
    keys = [key for key in keys if key in table.columns]
    successes: Counter[object] = Counter()
    totals: Counter[object] = Counter()
    groups = table.group_by(*keys, pl.col(column).cast(pl.String)).len()
    for *labels, word, count in groups.iter_rows():
        successes[*labels] += count * (parse_outcome(word) == "success")
        totals[*labels] += count
    return {(successes[labels], total) for labels, total in totals.items()}


def _make_absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.absolute keeps "..")
