"""Assign each row of the label sheet to a time interval of one bag."""

from collections.abc import Sequence
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any, NamedTuple

from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.fields import FILE, ROW
from robotally.readers.formats.ros.bag import Bag
from robotally.readers.normalization.label_sheet import read_cuts
from robotally.readers.options import SourceOptions

_MIN_UNIX_TIME_S = 1e9  # smaller times are relative to the bag's start
_TOLERANCE_NS = 10**9  # sheets round times to whole seconds


class Segment(NamedTuple):
    """The closed interval of one episode, on the recorder's clock."""

    episode: str
    start_ns: int
    end_ns: int
    duration_s: float | None  # as the sheet states it; None for a whole bag


def resolve_segments(bags: Sequence[Bag], options: SourceOptions) -> dict[Path, list[Segment]]:
    """Return the episodes of each bag. Without times in `options.labels`, a bag is one episode."""
    sheet = read_cuts(options)
    names = {bag.path: _get_bag_name(bag.path.resolve()) for bag in bags}
    if sheet is None:
        return {b.path: [Segment(names[b.path], b.start_ns, b.end_ns, None)] for b in bags}
    segments: dict[Path, list[Segment]] = {bag.path: [] for bag in bags}
    bags_by_name: dict[str, list[Bag]] = {}
    for bag in bags:
        bags_by_name.setdefault(names[bag.path].casefold(), []).append(bag)
    for row in sheet.iter_rows(named=True):
        candidates = bags
        if row["file"] is not None:
            name = _get_bag_name(PureWindowsPath(row["file"].strip()))
            candidates = bags_by_name.get(name.casefold(), [])
        if candidates:  # the sheet can also cover bags that are not in the input
            bag, segment = _locate_row(row, candidates)
            segments[bag.path].append(segment)
    return segments


def _get_bag_name(path: PurePath) -> str:
    return path.name.removesuffix(".mcap").removesuffix(".db3")


def _locate_row(row: dict[str, Any], bags: Sequence[Bag]) -> tuple[Bag, Segment]:
    is_relative = row["start_s"] < _MIN_UNIX_TIME_S
    if is_relative and len(bags) > 1:
        cause = f"These times could refer to any of {format_count(len(bags), 'bag')}."
        remedy = "Add a column named bag, with each row's bag."
        raise InputError(cause, remedy, row[FILE], row[ROW], code="ambiguous_bag")
    origin = bags[0].start_ns if is_relative else 0
    # Round to microseconds, the resolution of Unix time in float64.
    start, end = (origin + round(row[name] * 1e6) * 1000 for name in ("start_s", "end_s"))
    containing = [
        bag
        for bag in bags
        if bag.start_ns - _TOLERANCE_NS <= start < bag.end_ns and end <= bag.end_ns + _TOLERANCE_NS
    ]
    if len(containing) == 1:
        return containing[0], Segment(row["episode"], start - 1000, end + 1000, (end - start) / 1e9)
    bag = bags[0]
    duration_s = (bag.end_ns - bag.start_ns) / 1e9
    extent = f"{bag.path.name}, which lasts {duration_s:,.1f} s from {bag.start_ns / 1e9:.1f}"
    raise InputError(
        f"The interval from {row['start_s']:.15g} to {row['end_s']:.15g} s is not within "
        f"{extent if len(bags) == 1 else 'exactly one of the bags'}.",
        "Use seconds from the bag's start, or Unix time.",
        row[FILE],
        row[ROW],
        code="interval_outside_bag",
        values={"start_s": row["start_s"], "end_s": row["end_s"], "bag_duration_s": duration_s},
    )
