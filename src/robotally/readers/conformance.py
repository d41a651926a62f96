"""Check that a reader satisfies the contract of `Reader` on sample files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

import numpy as np

from robotally.episodes.batch import SIGNALS, Batch, Signal
from robotally.episodes.fields import EVENT_KINDS, INDEX
from robotally.episodes.source import Source
from robotally.readers.discovery import find_matching_paths
from robotally.readers.normalization.assembly import assemble_episodes
from robotally.readers.options import build_source_options
from robotally.readers.parameters import ReadOptions
from robotally.readers.protocol import Reader
from robotally_client.units import parse_unit

_SIGNAL_WIDTHS: dict[Signal, int] = {"ee": 3, "fingers": 2, "gripper": 1}


def check_reader(reader: Reader, path: str | Path, **options: Unpack[ReadOptions]) -> None:
    """Read the valid sample `path` with `reader`, and verify what `read` relies on.

    Args:
        reader: A module or an object with `matches_path` and `read_sources`.
        path: A file or a directory that holds at least one episode in the reader's format.
        **options: The reading options that the sample needs.

    Raises:
        AssertionError: The message lists every violation of the contract.
        InputError: The reader, or the validation of its episodes, rejects the sample.
    """
    source_options = build_source_options(options)
    paths = find_matching_paths(reader, Path(path))
    sources = reader.read_sources(paths, source_options) if paths else []
    if not any(source.episodes.height for source in sources):
        raise AssertionError(f"The reader matches {len(paths)} paths and returns no episode.")
    violations = [text for source in sources for text in _find_source_violations(source)]
    repeated = reader.read_sources(paths, source_options)
    if len(repeated) != len(sources) or not all(
        first.episodes.equals(second.episodes)
        for first, second in zip(sources, repeated, strict=True)
    ):
        violations.append("read_sources returns different episodes when it is called again")
    if violations:
        raise AssertionError("\n".join(dict.fromkeys(violations)))
    assemble_episodes([(source, source_options) for source in sources])


def _find_source_violations(source: Source) -> Iterator[str]:
    if not source.format:
        yield "Source.format is empty"
    for file in source.files or [source.path]:
        if not Path(file).exists():
            yield f"Source.files lists {file}, which does not exist"
    for diagnostic in source.diagnostics:
        if not diagnostic.message.endswith("."):
            yield f"the message of the diagnostic {diagnostic.code} is not a sentence"
    for signal, unit in source.units.items():
        if parse_unit(signal, unit) != unit:
            yield f"{unit!r} is not a unit of {signal}"
    if source.events is not None:
        if not source.events[INDEX].lt(source.episodes.height).all():
            yield "an event refers to a row that Source.episodes does not have"
        if not source.events["kind"].cast(str).is_in(EVENT_KINDS).all():
            yield f"an event's kind is not one of {EVENT_KINDS}"
    if not set(source.signals) <= set(SIGNALS):
        yield f"Source.signals has a name that is not one of {SIGNALS}"
    if source.trajectories is None:
        if source.signals:
            yield "Source.signals is set, but Source.trajectories is None"
        return
    counts = Counter[tuple[int, Signal]]()
    for batch in source.trajectories(np.arange(source.episodes.height), SIGNALS):
        yield from _find_batch_violations(batch, source)
        counts.update((index, signal) for index in batch.index for signal in batch.signals)
    if max(counts.values(), default=0) > 1:
        yield "a signal of one episode is in several batches"


def _find_batch_violations(batch: Batch, source: Source) -> Iterator[str]:
    lengths = np.diff(batch.offsets)
    if batch.offsets[0] != 0 or len(lengths) != len(batch.index) or (lengths < 1).any():
        yield "Batch.offsets must start at 0, and give each episode at least one row"
    if ((batch.index < 0) | (batch.index >= source.episodes.height)).any():
        yield "Batch.index refers to a row that Source.episodes does not have"
    if batch.t is not None and (not source.has_clock or len(batch.t) != batch.offsets[-1]):
        yield "Batch.t needs Source.has_clock, and one value for each row"
    for signal, coordinates in batch.signals.items():
        if signal not in source.signals:
            yield f"a batch has {signal}, which Source.signals does not list"
        if len(coordinates) != _SIGNAL_WIDTHS.get(signal, len(coordinates)):
            yield f"{signal} must have {_SIGNAL_WIDTHS[signal]} coordinates"
        if any(len(values) != batch.offsets[-1] for values in coordinates):
            yield f"a coordinate of {signal} does not have one value for each row"
