"""Build one source for each dataset, or for all recordings of an evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.batch import Batch, Ints
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.diagnostics import report_missing_outcomes
from robotally.readers.formats._datasets.selection import select_signals
from robotally.readers.formats._policy_directories import find_policy_directories
from robotally.readers.formats.lerobot.clock import (
    LIBERO_RENDER_FPS,
    has_conversion_fps,
    resolve_clock,
)
from robotally.readers.formats.lerobot.evaluation import (
    FORMAT,
    EvaluationRun,
    Recording,
    build_recording_labels,
    parse_recording,
)
from robotally.readers.formats.lerobot.layout import is_dataset, iter_recordings
from robotally.readers.formats.lerobot.meta import Dataset, open_dataset
from robotally.readers.formats.lerobot.state import StateLayout
from robotally.readers.formats.lerobot.steps import StepData
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import SignalColumns
from robotally_client.units import SI_UNITS

_NOT_IN_INDEX = ExclusionReason("not_in_index", "not listed in meta/episodes")


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read the datasets and evaluation runs `paths`."""
    run_paths = {path for path in paths if not is_dataset(path)}
    roots = {*paths, *(root for path in run_paths for root in iter_recordings(path))} - run_paths
    roots_by_inode = {_get_inode(root): root for root in sorted(roots, key=str)}
    sources = []
    recordings_by_run: dict[Path, list[Recording]] = {path.absolute(): [] for path in run_paths}
    whole_runs = set(recordings_by_run)
    for root in sorted(roots_by_inode.values(), key=lambda root: root.parts):
        dataset = open_dataset(root)
        if recording := parse_recording(dataset):
            recordings_by_run.setdefault(recording.run_directory, []).append(recording)
        else:
            sources.append(_build_source([dataset], options))
    sources_by_run = {
        directory: _read_run(EvaluationRun(directory, recordings), directory in whole_runs, options)
        for directory, recordings in sorted(recordings_by_run.items())
    }
    tables = [
        (directory, pl.concat([source.episodes for source in run_sources], how="diagonal_relaxed"))
        for directory, run_sources in sources_by_run.items()
    ]
    directories = find_policy_directories(tables)
    for directory, run_sources in zip(directories, sources_by_run.values(), strict=True):
        sources += [replace(source, policy_directory=directory) for source in run_sources]
    return sources


def _read_run(run: EvaluationRun, is_whole: bool, options: SourceOptions) -> list[Source]:
    """A run has a dataset per task and environment; those with one schema share a scan."""
    groups: dict[object, list[Recording]] = {}
    for recording in run.saved:
        info, is_libero = recording.dataset.info, recording.suite.startswith("libero")
        schema = (is_libero, info.codebase_version, info.fps, *info.features)
        groups.setdefault(schema, []).append(recording)
    sources = []
    for recordings in groups.values():
        has_render_fps = recordings[0].suite.startswith("libero") and not run.has_simulator_fps
        datasets = [recording.dataset for recording in recordings]
        source = _build_source(
            datasets, options, build_recording_labels(recordings), has_render_fps
        )
        path = run.directory if len(recordings) > 1 else source.path
        sources.append(replace(source, path=path, format=FORMAT))
    return run.complete_sources(sources, is_whole)


def _get_inode(directory: Path) -> tuple[int, int]:
    status = directory.stat()
    return status.st_dev, status.st_ino


def _build_source(
    datasets: Sequence[Dataset],
    options: SourceOptions,
    recording_labels: pl.DataFrame | None = None,
    has_render_fps: bool = False,
) -> Source:
    """`recording_labels` has one row for each of `datasets`, if they are recordings."""
    first = datasets[0]
    steps = StepData(datasets, options)
    state = StateLayout(first, steps)
    infer = partial(state.infer_signals, options)
    selection = select_signals(state.widths, options, first.root, infer)
    if recording_labels is None:
        episodes = steps.episodes.with_columns(pl.col("task").replace("", None))
        clock = resolve_clock(first, steps, has_conversion_fps(first, steps, state))
    else:
        episodes = steps.episodes.with_columns(recording_labels[steps.dataset_indices])
        episodes = episodes.with_columns(episode=pl.concat_str("_prefix", "episode")).drop(
            "_prefix"
        )
        clock = resolve_clock(first, steps, has_render_fps and first.info.fps == LIBERO_RENDER_FPS)
    source = Source(
        first.root,
        f"LeRobot {first.info.codebase_version} dataset",
        episodes.with_columns(
            steps=pl.lit(None, pl.Int64) if clock.is_measured else pl.col("steps"),
            rate_hz=pl.lit(clock.rate_hz, pl.Float64),
            rate_source=pl.lit(clock.rate_source, pl.String),
            initial_row=pl.lit(True),  # a frame stores the observation that precedes its action
        ),
        has_clock=clock.is_measured,
        columns=steps.columns,
        excluded={_NOT_IN_INDEX: steps.unlisted_count} if steps.unlisted_count else {},
        diagnostics=[
            *_report_success_rule(first.root, steps, options),
            *steps.diagnostics,
            *clock.diagnostics,
        ],
        files=[file for dataset in datasets for file in dataset.files],
    )

    def iter_batches(rows: Ints, signals: SignalColumns) -> Iterator[Batch]:
        return steps.iter_batches(rows, state.resolve_names(signals), clock.is_measured)

    # Only robosuite's state has known units: SO-100 joints can be degrees or -100 to 100.
    return selection.attach_to(source, iter_batches, SI_UNITS if state.is_robosuite else {})


def _report_success_rule(path: Path, steps: StepData, options: SourceOptions) -> list[Diagnostic]:
    if steps.success_column is not None:
        message = f"In LeRobot episodes, {steps.success_column} at any step is a success."
        return [Diagnostic("success_at_any_step", message)]
    if {"success", "outcome"} & set(steps.episodes.columns):
        return []
    cause = (
        f"{path.absolute().name} records no success; {format_options(map={'success': 'NAME'})} "
        f"accepts one of {format_list(steps.widths, 20)}."
    )
    return report_missing_outcomes(cause, options, columns=list(steps.widths))
