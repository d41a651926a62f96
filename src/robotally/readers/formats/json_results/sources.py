"""Classify JSON documents, and build the sources of those that hold outcomes."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.account import Unused
from robotally.episodes.source import Source
from robotally.readers.formats._records import get_run_key, read_episode_files, read_records
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import build_unused_source, read_with_rank
from robotally.readers.formats.json_results import behavior
from robotally.readers.formats.json_results.records import Record, parse_episode
from robotally.readers.formats.json_results.traversal import GROUP, Collector
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.headers import resolve_field_name
from robotally.readers.parsing.json_documents import load_json
from robotally.readers.protocol import HEAD_BYTES

NESTED_FORMAT = "nested JSON"
EPISODE_FORMAT = "JSON file per episode"

_IDENTIFYING_FIELDS = {"episode", "seed", "task", "steps"}


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read `paths`, except flat tables and documents without outcomes."""
    runs: list[tuple[Source, str]] = []
    episode_records: dict[Path, Record] = {}
    behavior_records: dict[Path, Record] = {}
    errors: dict[Path, InputError] = {}
    for path in paths:
        try:
            if _starts_with_episode(path):
                continue
            document = load_json(path, object)
            if isinstance(document, dict) and behavior.is_behavior_rollout(document):
                behavior_records[path] = behavior.parse_behavior_rollout(document, path)
            elif (record := _parse_episode_document(document, path)) is not None:
                episode_records[path] = record
            else:
                read = partial(_iter_nested_sources, document, path, options)
                runs += [(source, path.stem) for source in _read_nested(read, path)]
        except InputError as error:
            errors[path] = error
    key_counts = Counter(map(get_run_key, [*episode_records, *behavior_records]))
    behavior_directories = {path.parent for path in behavior_records}
    for path, decode_error in errors.items():
        # Any other invalid file is passed on: it may be JSON Lines, or unrelated.
        if get_run_key(path) in key_counts or path.parent in behavior_directories:
            raise decode_error
    # A lone document such as {"success": true} may be the status of a job.
    episode_records = {
        path: record
        for path, record in episode_records.items()
        if key_counts[get_run_key(path)] > 1
        or _IDENTIFYING_FIELDS & {resolve_field_name(key.rpartition(".")[2]) for key in record}
    }
    runs += read_episode_files(episode_records, EPISODE_FORMAT, options)
    runs += behavior.build_behavior_runs(behavior_records)
    return separate_runs(runs, options)


def _starts_with_episode(path: Path) -> bool:
    """Recognise a flat array of episodes from its first item, to avoid parsing it twice."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).decode(errors="replace")
    if not (opening := re.match(r"\s*\[\s*(?=\{)", head)):
        return False
    try:
        item, _ = json.JSONDecoder().raw_decode(head, opening.end())
    except ValueError, RecursionError:
        return False
    return _parse_episode_document(item, path) is not None


def _parse_episode_document(document: object, path: Path) -> Record | None:
    if not isinstance(document, dict) or (record := parse_episode(document)) is None:
        return None
    return record if Collector(path).collect_records(document) == [record] else None


def _read_nested(read: partial[Iterator[Source]], path: Path) -> list[Source]:
    sources = read_with_rank(read, path, NESTED_FORMAT, Rank.NESTED_JSON)
    return [replace(s, rank=Rank.SUMMARY) if s.from_counts else s for s in sources]


def _iter_nested_sources(document: object, path: Path, options: SourceOptions) -> Iterator[Source]:
    if isinstance(document, dict) and {"findings", "tables"} <= document.keys():
        yield build_unused_source(path, NESTED_FORMAT, "own_output", "robotally wrote it")
        return
    collector = Collector(path)
    if not (records := collector.collect_records(document)):
        collector = Collector(path, wants_counts=True)
        records = collector.collect_records(document)
    if not records or _is_flat_table(document, len(records)):
        return
    diagnostics = []
    if any(GROUP in record for record in records) and GROUP not in options.map.values():
        records = [_add_group_policy(record) for record in records]
        groups = list(dict.fromkeys(str(record[GROUP]) for record in records if GROUP in record))
        message = (
            f"{path.name} groups its results as {format_list(groups)}, which are read as policies. "
            f"If they are tasks, pass {format_options(map={'task': GROUP})}."
        )
        values = {"groups": groups}
        diagnostics.append(Diagnostic("policies_from_keys", message, values=values, file=path))
    unused = []
    if skipped_keys := tuple(dict.fromkeys(collector.skipped_keys)):
        reason = "a total, a subset or a copy of the results"
        unused.append(Unused("column", str(path), skipped_keys, "repeated_results", reason))
    table_options = replace(options, rows="counts" if collector.wants_counts else "episodes")
    for source in read_records(records, path, NESTED_FORMAT, table_options):
        yield replace(
            source,
            diagnostics=[*source.diagnostics, *diagnostics],
            unused=[*source.unused, *unused],
        )


def _is_flat_table(document: object, record_count: int) -> bool:
    """Return whether the records are the items of the document, or of its only array of objects."""
    values = list(document.values()) if isinstance(document, dict) else [document]
    arrays = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(arrays) != 1 or len(arrays[0]) != record_count:
        return False
    first_item = arrays[0][0]
    has_nested_rows = any(
        isinstance(v, list) and v and isinstance(v[0], dict) for v in first_item.values()
    )
    return not has_nested_rows and any(
        resolve_field_name(key) in ("success", "outcome", "successes") for key in first_item
    )


def _add_group_policy(record: Record) -> Record:
    """Groups of unknown meaning are never pooled."""
    if GROUP not in record:
        return record
    policy = next((v for key, v in record.items() if resolve_field_name(key) == "policy"), None)
    return record | {"policy": f"{policy} ({record[GROUP]})" if policy else record[GROUP]}
