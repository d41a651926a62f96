"""Build one source for each bag."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.episodes.batch import Batch, Ints, pack_batches
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.selection import select_signals
from robotally.readers.formats.ros.bag import Bag, open_bag
from robotally.readers.formats.ros.segments import Segment, resolve_segments
from robotally.readers.formats.ros.topics import TopicIndex
from robotally.readers.formats.ros.trajectories import iter_trajectories
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import SignalColumns


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read the bags `paths`, and divide them into episodes by `options.labels`."""
    indices: dict[Bag, TopicIndex] = {}
    for path in paths:
        with open_bag(path) as bag:
            if bag.end_ns <= bag.start_ns:
                raise InputError("The bag has no messages.", file=path, code="no_messages")
            indices[bag] = TopicIndex(bag, options)
    segments = resolve_segments(list(indices), options)
    return [
        _build_source(bag, index, segments[bag.path], options) for bag, index in indices.items()
    ]


def _build_source(
    bag: Bag, index: TopicIndex, segments: Sequence[Segment], options: SourceOptions
) -> Source:
    selection = select_signals(index.widths, options, bag.path, index.infer_signals)
    diagnostics = []
    if not segments:
        message = f"No row of {options.labels} refers to {bag.path.name}."
        diagnostics.append(Diagnostic("bag_not_in_labels", message, file=bag.path))
    elif segments[0].duration_s is None:
        message = (
            "A bag has no episodes, so each bag is read as one. To divide it, pass "
            f"{format_option_name('labels')} a sheet with the columns start_s, end_s and outcome."
        )
        diagnostics.append(Diagnostic("bag_is_one_episode", message))
    if not selection.signals and selection.error is None:
        topics = format_list(bag.message_types)
        message = f"{bag.path.name} has no joint states or poses, only {topics}."
        diagnostics.append(Diagnostic("no_motion_topics", message, file=bag.path))
    episodes = pl.DataFrame(
        {
            "episode": [segment.episode for segment in segments],
            # The sheet has wall-clock times, so in simulation the stamps give the duration.
            "duration_s": [None if index.uses_sim_time else s.duration_s for s in segments],
            "initial_row": [True] * len(segments),
        },
        {"episode": pl.String, "duration_s": pl.Float64, "initial_row": pl.Boolean},
    )
    # The default name from `ros2 bag record` is a date, which does not identify the policy.
    has_default_name = bag.path.name.startswith("rosbag2_")
    source = Source(
        bag.path,
        "ROS 2 bag",
        episodes,
        has_clock=True,
        diagnostics=diagnostics,
        files=bag.files,
        policy_directory=bag.path.absolute().parent if has_default_name else None,
    )

    def iter_batches(rows: Ints, signals: SignalColumns) -> Iterator[Batch]:
        requested = {row: segments[row] for row in rows.tolist()}
        signals = signals or selection.signals  # durations alone still need stamps
        return pack_batches(iter_trajectories(bag.path, requested, signals, index))

    return selection.attach_to(source, iter_batches, {"ee": "m", "joints": "rad"})
