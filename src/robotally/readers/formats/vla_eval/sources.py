"""Build one source for each benchmark entry of each run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS
from robotally.episodes.source import Source
from robotally.readers.formats._policy_directories import find_policy_directories
from robotally.readers.formats.vla_eval.discovery import find_runs
from robotally.readers.formats.vla_eval.episode_table import build_episode_table
from robotally.readers.formats.vla_eval.model import Run
from robotally.readers.formats.vla_eval.step_layout import (
    StepLayout,
    StepSample,
    get_signal_units,
    infer_step_layout,
    read_first_step_labels,
    read_step_sample,
)
from robotally.readers.formats.vla_eval.trajectories import iter_batches
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import format_coordinates, parse_columns
from robotally.suites import libero

SUPERSEDED = ExclusionReason("superseded_by_rerun", "superseded by a rerun")


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read the recordings, aggregates and exported steps in `paths`."""
    runs = find_runs(paths)
    samples = [read_step_sample(run) for run in runs]
    options_by_run = _restrict_mappings(options, runs, samples)
    sources = [
        _build_source(run, infer_step_layout(run, sample, run_options) if sample else None)
        for run, sample, run_options in zip(runs, samples, options_by_run, strict=True)
    ]
    directories = find_policy_directories(
        [(run.directory, source.episodes) for run, source in zip(runs, sources, strict=True)]
    )
    sources = [
        replace(source, policy_directory=directory)
        for source, directory in zip(sources, directories, strict=True)
    ]
    return _report_pooled_entries(_split_by_model_server(sources, runs, options), options)


def _restrict_mappings(
    options: SourceOptions, runs: list[Run], samples: list[StepSample | None]
) -> list[SourceOptions]:
    """Disable a signal's mapping for the runs that lack its fields, unless all runs lack them."""
    mappings = [dict(options.map) for _ in runs]
    for name in options.map.keys() & {*SIGNALS, "t"}:
        inapplicable = []
        for mapping, run, sample in zip(mappings, runs, samples, strict=True):
            try:
                parse_columns(mapping[name], sample.widths if sample else {}, run.path)
            except InputError:
                inapplicable.append(mapping)
        if len(inapplicable) < len(runs):
            for mapping in inapplicable:
                mapping[name] = ""
    return [replace(options, map=mapping) for mapping in mappings]


def _build_source(run: Run, layout: StepLayout | None) -> Source:
    table = build_episode_table(run, read_first_step_labels(run, layout.sample if layout else None))
    if layout and layout.clock and layout.clock_hz:
        rate_source = f"the steps' {layout.clock.column}"
        table = table.with_columns(rate_hz=layout.clock_hz, rate_source=pl.lit(rate_source))
    elif run.is_libero:
        # vla-eval does not override LIBERO's rate. The config's `hz` only paces live mode.
        table = table.with_columns(rate_hz=libero.RATE_HZ, rate_source=pl.lit(libero.RATE_SOURCE))
    source = Source(
        run.path,
        run.format,
        table,
        excluded={SUPERSEDED: len(run.superseded_episodes)} if run.superseded_episodes else {},
        diagnostics=run.diagnostics,
        files=list(dict.fromkeys([run.path, *run.files] if run.path.is_file() else run.files)),
    )
    if layout is None:
        return source
    columns_by_name = {str(name): columns for name, columns in layout.signal_columns.items()}
    columns_by_name |= {"t": [layout.clock]} if layout.clock else {}
    used_fields = {column.column for columns in columns_by_name.values() for column in columns}
    has_signals = layout.signal_columns or layout.deferred_error
    return replace(
        source,
        episodes=table.with_columns(initial_row=pl.lit(layout.has_initial_row)),
        trajectories=partial(iter_batches, run, layout) if has_signals else None,
        signals=("ee", "joints") if layout.deferred_error else tuple(layout.signal_columns),
        has_clock=layout.clock is not None,
        units=get_signal_units(run, layout.signal_columns),
        columns={name: format_coordinates(columns) for name, columns in columns_by_name.items()},
        unused_columns={
            name: width or 1
            for name, width in layout.sample.widths.items()
            if name not in used_fields
        },
    )


def _split_by_model_server(
    sources: list[Source], runs: list[Run], options: SourceOptions
) -> list[Source]:
    """Give the runs of different model servers in one directory different policy names."""
    if "policy" in {*options.set, *options.map} or "{policy}" in (options.from_path or ""):
        return sources
    servers_by_directory: dict[Path | None, set[str]] = defaultdict(set)
    for source, run in zip(sources, runs, strict=True):
        if run.header.model_server:
            servers_by_directory[source.policy_directory].add(run.header.model_server)
    for index, (source, run) in enumerate(zip(sources, runs, strict=True)):
        servers = sorted(servers_by_directory[source.policy_directory])
        if len(servers) > 1 and run.header.model_server and "policy" not in source.episodes.columns:
            directory_name = (source.policy_directory or run.directory).name
            diagnostic = Diagnostic(
                "policies_from_model_servers",
                f"{directory_name} contains runs of the model servers {format_list(servers)}, so "
                "each is read as a policy. vla-eval does not record the checkpoint.",
                values={"model_servers": servers},
            )
            policy = pl.lit(f"{directory_name}/{run.header.model_server}")
            sources[index] = replace(
                source,
                episodes=source.episodes.with_columns(policy=policy),
                diagnostics=[*source.diagnostics, diagnostic],
            )
    return sources


def _report_pooled_entries(sources: list[Source], options: SourceOptions) -> list[Source]:
    """Add a note if different benchmark entries have the same labels."""
    if "benchmark" in options.map.values() or options.from_path:
        return sources
    entries_by_labels: dict[object, set[str]] = defaultdict(set)
    label_columns = pl.col("^(policy|suite|task|condition|variant)$")
    for source in sources:
        for entry, *labels in source.episodes.select("benchmark", label_columns).unique().rows():
            entries_by_labels[source.policy_directory, *labels].add(entry)
    pooled = sorted(
        {e for entries in entries_by_labels.values() if len(entries) > 1 for e in entries}
    )
    if pooled:
        diagnostic = Diagnostic(
            "benchmark_entries_pooled",
            f"The benchmark entries {format_list(pooled)} have the same tasks and labels, and are "
            "pooled. If they are conditions, add "
            f"{format_options(map={'condition': 'benchmark'})}.",
            values={"entries": pooled},
        )
        sources[0] = replace(sources[0], diagnostics=[*sources[0].diagnostics, diagnostic])
    return sources
