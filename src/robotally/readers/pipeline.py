"""`robotally.read`: convert any mix of files, directories and data frames to `Episodes`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from robotally.core.errors import InputError
from robotally.core.memory import raise_mmap_threshold
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.source import Source
from robotally.readers.auxiliary import (
    RECORDING_SUFFIXES,
    describe_skipped_files,
    skip_auxiliary_tables,
    skip_unclaimed_files,
)
from robotally.readers.discovery import discover_sources
from robotally.readers.formats._secondary import drop_secondary_sources
from robotally.readers.normalization.assembly import assemble_episodes
from robotally.readers.normalization.events import attach_events
from robotally.readers.normalization.explorer_labels import apply_label_file, reject_label_files
from robotally.readers.normalization.selection import apply_step_limit, select_episodes
from robotally.readers.options import SourceOptions, build_source_options
from robotally.readers.parameters import Readable, ReadOptions, RowKind
from robotally.readers.remote.inputs import accept_urls
from robotally.readers.tabular.frames import convert_frame
from robotally.readers.tabular.sources import read_event_sources, read_tables
from robotally.readers.tabular.table import Table

type _Input = Path | Table


@dataclass
class _Request:
    """The inputs with their options, after each robotally.toml has been expanded."""

    groups: list[tuple[Sequence[_Input], SourceOptions]] = field(default_factory=list)
    event_inputs: list[_Input] = field(default_factory=list)
    filters: list[Mapping[str, object]] = field(default_factory=list)


@accept_urls
def read(
    *paths: Readable | Episodes,
    map: Mapping[str, str | Sequence[str]] | None = None,
    set: Mapping[str, object] | None = None,
    from_path: str | None = None,
    where: Mapping[str, object] | None = None,
    success_means: str | Sequence[str] | None = None,
    rate: float | None = None,
    units: Mapping[str, str] | None = None,
    arm: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    max_steps: int | None = None,
    events: Readable | None = None,
    rows: RowKind | None = None,
    encoding: str | None = None,
) -> Episodes:
    """Read files, directories, a robotally.toml, or Polars or pandas data frames.

    The keyword arguments are the commands' reading options, which `ReadOptions` describes:
    `map={"ee": "state[0:3]"}`, `set={"policy": "pi05"}`, `where={"policy": ["groot", "act"]}`.
    Episodes that were read before may be passed again, with only `where`, `max_steps` or `events`.

    Raises:
        InputError: An input or an option is invalid. It states the file, row, cause and remedy.
    """
    options = ReadOptions(
        map=map,
        set=set,
        from_path=from_path,
        success_means=success_means,
        rate=rate,
        units=units,
        arm=arm,
        labels=labels,
        rows=rows,
        encoding=encoding,
    )
    source_options = build_source_options(options)
    raise_mmap_threshold()
    event_inputs = [] if events is None else [_convert_input(events, 0)]
    inputs = [path for path in paths if not isinstance(path, Episodes)]
    if len(paths) == 1 and isinstance(paths[0], Episodes) and source_options == SourceOptions():
        event_sources = [
            s for item in event_inputs for s in read_event_sources(item, source_options)
        ]
        episodes = attach_events(paths[0], event_sources)
    elif paths and len(inputs) == len(paths):
        converted = [_convert_input(item, index) for index, item in enumerate(inputs)]
        request = _expand_configs(converted, source_options)
        request.event_inputs += event_inputs
        episodes = _read_request(request, source_options)
    else:
        raise InputError(
            "read() takes paths or data frames, or else one set of episodes with only where, "
            "max_steps or events.",
            code="invalid_input_type",
        )
    episodes = select_episodes(episodes, where or {})
    return episodes if max_steps is None else apply_step_limit(episodes, max_steps)


def _convert_input(item: Readable, index: int) -> _Input:
    if isinstance(item, str | os.PathLike):
        return Path(item)
    return convert_frame(item, f"frame {index + 1}" if index else "frame")


def _expand_configs(inputs: Sequence[_Input], overrides: SourceOptions) -> _Request:
    """Options of the caller take precedence over a source's, and those over the file's."""
    configs = [
        p for p in inputs if isinstance(p, Path) and p.suffix.lower() == ".toml" and p.is_file()
    ]
    others = [item for item in inputs if not isinstance(item, Path) or item not in configs]
    request = _Request([(others, overrides)] if others else [])
    for path in configs:
        from robotally.storage.config import ConfigOptions, expand_patterns, load_config

        config = load_config(path)
        layers = []
        for entry in (config, *config.source):
            values = {name: getattr(entry, name) for name in ConfigOptions.__struct_fields__}
            values["labels"] = entry.labels and path.parent / entry.labels
            layers.append(build_source_options(cast("ReadOptions", values)))
        for source, layer in zip(config.source, layers[1:], strict=True):
            options = layers[0].merge_overrides(layer).merge_overrides(overrides)
            request.groups.append((expand_patterns(source.path, path), options))
        request.event_inputs += expand_patterns(config.events, path)
        request.filters.append(config.where)
    return request


def _read_request(request: _Request, options: SourceOptions) -> Episodes:
    event_sources = [s for item in request.event_inputs for s in read_event_sources(item, options)]
    sources: list[Source] = []
    source_options: list[SourceOptions] = []
    named_paths = {item for items, _ in request.groups for item in items if isinstance(item, Path)}
    reject_label_files(named_paths)
    for items, group_options in request.groups:
        group_options = replace(group_options, named_paths=frozenset(named_paths))
        group = _read_group(items, group_options, [source.path for source in event_sources])
        event_sources += [source for source in group if source.detached_events is not None]
        sources += [source for source in group if source.detached_events is None]
        source_options += [group_options] * (len(sources) - len(source_options))
    sources = drop_secondary_sources(skip_auxiliary_tables(sources), named_paths)
    skipped = [entry for source in sources if not source.format for entry in source.unused]
    diagnostics = describe_skipped_files(skipped)
    if not any(source.episodes.height for source in sources):
        items = [item for group, _ in request.groups for item in group]
        location = format_list(item if isinstance(item, Path) else item.path for item in items)
        remedy = " ".join(map(str, [*diagnostics, *(d for s in sources for d in s.diagnostics)]))
        remedy = remedy or "Pass results: a sheet, a recording or a dataset."
        raise InputError("The input holds no episodes.", remedy, location, code="no_episodes")

    episodes = assemble_episodes(
        [pair for pair in zip(sources, source_options, strict=True) if pair[0].format]
    )
    episodes = replace(
        episodes,
        diagnostics=[*episodes.diagnostics, *diagnostics],
        account=replace(episodes.account, unused=[*skipped, *episodes.account.unused]),
    )
    for path in dict.fromkeys(filter(None, (own.label_file for _, own in request.groups))):
        episodes = apply_label_file(episodes, path)
    episodes = attach_events(episodes, event_sources)
    for where in request.filters:
        episodes = select_episodes(episodes, where)
    return episodes


def _read_group(
    items: Sequence[_Input], options: SourceOptions, event_paths: Sequence[Path]
) -> list[Source]:
    paths = [item for item in items if isinstance(item, Path)]
    auxiliary_paths = [*event_paths, *filter(None, [options.labels, options.label_file])]
    discovery = discover_sources(paths, options, auxiliary_paths)
    # A file that the caller named is tried as a table, whatever its suffix.
    named = [path for path in discovery.unclaimed_files if path in options.named_paths]
    skipped = skip_unclaimed_files(
        [
            p
            for p in discovery.unclaimed_files
            if p not in named or p.suffix.lower() in RECORDING_SUFFIXES
        ]
    )
    frames = [item for item in items if isinstance(item, Table)]
    return [*discovery.sources, *read_tables([*named, *frames], options), *skipped]
