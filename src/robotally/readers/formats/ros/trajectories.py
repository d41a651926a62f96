"""Extract each episode's signals from the messages that were received during it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.batch import BATCH_ROWS, Floats, Ints, Signal, Trajectory
from robotally.readers.formats.ros.bag import Bag, open_bag
from robotally.readers.formats.ros.cdr import TF_MESSAGE, Samples, decode_messages
from robotally.readers.formats.ros.samples import TimeSeries, build_time_series, slice_samples
from robotally.readers.formats.ros.segments import Segment
from robotally.readers.formats.ros.topics import TF_CHAIN, TopicIndex
from robotally.readers.formats.ros.transforms import compute_tool_positions
from robotally.readers.parsing.signals import Coordinate, SignalColumns

type SamplesByTopic = Mapping[str, Sequence[Samples]]

_MESSAGES_PER_BLOCK = 50_000


def iter_trajectories(
    path: Path, segments: Mapping[int, Segment], signals: SignalColumns, index: TopicIndex
) -> Iterator[Trajectory]:
    """Yield `signals` for the `segments`, keyed by episode row, of the bag `path`."""
    columns = {column for coordinates in signals.values() for column, _ in coordinates}
    topics = {index.joints[column][0] if column in index.joints else column for column in columns}
    if any(map(TF_CHAIN.fullmatch, columns)):
        topics |= {topic for topic, kind in index.message_types.items() if kind == TF_MESSAGE}
    static_topics = {topic for topic in topics if topic.endswith("tf_static")}
    with open_bag(path) as bag:
        static = [
            s for groups in _decode_topics(bag, static_topics, index).values() for s in groups
        ]
        for rows in _group_segments(segments, bag, bag.count_messages(topics)):
            start_ns = max(0, min(segments[row].start_ns for row in rows))
            end_ns = max(segments[row].end_ns for row in rows) + 1
            decoded = _decode_topics(bag, topics - static_topics, index, start_ns, end_ns)
            for row in rows:
                samples = {t: slice_samples(groups, segments[row]) for t, groups in decoded.items()}
                try:
                    series = {
                        name: _extract_signal(name, coordinates, samples, static, index)
                        for name, coordinates in signals.items()
                    }
                except InputError as error:
                    episode = segments[row].episode
                    raise InputError(
                        f"In episode {episode}: {error.cause}",
                        error.remedy,
                        path,
                        code=error.code,
                        values={**error.values, "episode": episode},
                    ) from None
                yield from _group_by_clock(row, series)


def _group_segments(
    segments: Mapping[int, Segment], bag: Bag, message_count: int
) -> Iterator[list[int]]:
    """Yield the rows of adjacent episodes with about `BATCH_ROWS` messages, for one pass each."""
    max_span_ns = (bag.end_ns - bag.start_ns) * BATCH_ROWS / max(message_count, 1)
    rows: list[int] = []
    for row in sorted(segments, key=lambda row: segments[row].start_ns):
        if rows and segments[row].end_ns - segments[rows[0]].start_ns > max_span_ns:
            yield rows
            rows = []
        rows.append(row)
    if rows and message_count:
        yield rows


def _decode_topics(
    bag: Bag,
    topics: set[str],
    index: TopicIndex,
    start_ns: int | None = None,
    end_ns: int | None = None,
) -> SamplesByTopic:
    decoded: dict[str, list[Samples]] = {}
    records = bag.iter_messages(topics, start_ns, end_ns)
    while True:
        # Parallel lists avoid a tuple per message, which the garbage collector would track.
        block: dict[str, tuple[list[bytes], list[int]]] = {topic: ([], []) for topic in topics}
        for connection, time, message in islice(records, _MESSAGES_PER_BLOCK):
            messages, times = block[connection.topic]
            messages.append(message)
            times.append(time)
        if not any(times for _, times in block.values()):
            return decoded
        for topic, (messages, times) in block.items():
            if times:
                groups = decode_messages(messages, np.array(times), index.message_types[topic])
                decoded.setdefault(topic, []).extend(groups)


def _extract_signal(
    signal: Signal,
    coordinates: Sequence[Coordinate],
    samples: SamplesByTopic,
    static: Sequence[Samples],
    index: TopicIndex,
) -> TimeSeries | None:
    column = coordinates[0].column
    if chain := TF_CHAIN.fullmatch(column):
        tf_topics = [topic for topic in samples if index.message_types[topic] == TF_MESSAGE]
        dynamic = [group for topic in tf_topics for group in samples[topic]]
        return compute_tool_positions(chain[1], chain[2], dynamic, static)
    if column in index.joints:
        return _extract_joints(signal, coordinates, samples, index)
    groups = samples.get(column, [])
    if len(frames := sorted({group.names[0] for group in groups})) > 1:
        raise InputError(f"{column} mixes the frames {format_list(frames)}.", code="mixed_frames")
    return build_time_series(groups, [[element or 0 for _, element in coordinates]] * len(groups))


def _extract_joints(
    signal: Signal, coordinates: Sequence[Coordinate], samples: SamplesByTopic, index: TopicIndex
) -> TimeSeries | None:
    topics, names = zip(*(index.joints.get(c.column, ("", "")) for c in coordinates), strict=True)
    groups = samples.get(topics[0], [])
    complete = [group for group in groups if set(names) <= set(group.names)]
    if len(set(topics)) > 1 or (not complete and any(set(names) & set(g.names) for g in groups)):
        raise InputError(
            f"No single message contains {format_list(names)}.",
            f"Name the joints of one publisher with {format_options(map={signal: 'NAME,NAME'})}.",
            code="joints_in_separate_messages",
            values={"joints": list(names)},
        )
    series = build_time_series(complete, [list(map(g.names.index, names)) for g in complete])
    is_in_degrees = index.options.units.get("joints", "rad").startswith("d")
    if series is None or signal != "joints" or is_in_degrees:
        return series
    return TimeSeries(series.times_ns, _unwrap_angles(series.values))


def _unwrap_angles(angles: Floats) -> Floats:
    """A continuous joint wraps by 2 pi, and no real joint moves by pi between samples."""
    return np.unwrap(angles, axis=0) if (np.abs(np.diff(angles, axis=0)) > np.pi).any() else angles


def _group_by_clock(row: int, series: Mapping[Signal, TimeSeries | None]) -> list[Trajectory]:
    """Return one trajectory for each distinct sequence of times."""
    groups: dict[bytes, tuple[Ints, dict[Signal, Floats]]] = {}
    for signal, item in series.items():
        if item is not None:
            _, signals = groups.setdefault(item.times_ns.tobytes(), (item.times_ns, {}))
            signals[signal] = item.values
    # Subtract the start as an integer: float64 cannot represent Unix time in nanoseconds.
    return [Trajectory(row, signals, (t - t[0]) / 1e9) for t, signals in groups.values()]
