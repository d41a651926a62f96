"""Group paths into stores and log directories, and apply the reading options."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.episodes.batch import SIGNALS
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.storage.store.episode_log import read_recording
from robotally.storage.store.reader import read_store
from robotally.storage.study.layout_version import diagnose_outdated_layouts
from robotally_client.recording.log_format import STORE_MANIFEST_NAME


def read_stores_and_logs(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read `paths`: store directories, manifests and logs. Logs are grouped by directory."""
    store_directories: set[Path] = set()
    logs_by_directory: dict[Path, list[Path]] = {}
    for path in sorted(paths):
        if path.name == STORE_MANIFEST_NAME or path.is_dir():
            store_directories.add(path if path.is_dir() else path.parent)
        else:
            logs_by_directory.setdefault(path.parent, []).append(path)
    sources = [source for path in sorted(store_directories) for source in read_store(path)]
    for directory, files in logs_by_directory.items():
        sources += read_recording(directory, files)
    return [
        _warn_ignored_options(_drop_unmapped_signals(source, options), options)
        for source in _warn_outdated_layouts(sources)
    ]


def _warn_outdated_layouts(sources: Sequence[Source]) -> Iterator[Source]:
    """Add the warning about biased MetaWorld layouts, unless a store already holds it."""
    warned_paths = {
        source.path
        for source in sources
        if any(diagnostic.code == "clipped_goal" for diagnostic in source.diagnostics)
    }
    for source in sources:
        if source.path in warned_paths:
            yield source
        else:
            warnings = diagnose_outdated_layouts(source.episodes, source.path)
            yield replace(source, diagnostics=[*source.diagnostics, *warnings])


def _drop_unmapped_signals(source: Source, options: SourceOptions) -> Source:
    """Remove the signals that `options.map` maps to the empty string."""
    retained = [name for name in source.signals if options.map.get(name) != ""]
    if len(retained) == len(source.signals) or (iter_batches := source.trajectories) is None:
        return source
    return replace(
        source,
        signals=retained,
        trajectories=lambda rows, signals: iter_batches(rows, {*signals} & {*retained}),
    )


def _warn_ignored_options(source: Source, options: SourceOptions) -> Source:
    """Add a warning if `options` select other columns: stored signals cannot be remapped."""
    remapped = {
        name: options.map[name]
        for name in (*SIGNALS, "t")
        if options.map.get(name) not in (None, "", source.columns.get(name))
    }
    candidates = {"map": remapped, "arm": options.arm}
    ignored_options = {name: value for name, value in candidates.items() if value}
    if not ignored_options or not source.signals:
        return source
    warning = Diagnostic(
        "stored_signals_fixed",
        f"{format_options(**ignored_options)} cannot change {source.path}, whose signals were "
        "selected when it was written.",
        severity="warning",
        values=ignored_options,
        file=source.path,
    )
    return replace(source, diagnostics=[*source.diagnostics, warning])
