"""Slice decoded messages by time, and merge them into time series."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.batch import Floats, Ints
from robotally.readers.formats.ros.cdr import Samples
from robotally.readers.formats.ros.segments import Segment

_MAX_REORDERING_NS = 10**8  # a stamp further behind an earlier one indicates a clock reset


class TimeSeries(NamedTuple):
    """Values of shape (samples, width) at strictly increasing times."""

    times_ns: Ints
    values: Floats


def slice_samples(groups: Sequence[Samples], segment: Segment) -> list[Samples]:
    """Return the samples in `groups` that were received during `segment`."""
    slices = []
    for group in groups:
        rows = slice(*np.searchsorted(group.received_ns, [segment.start_ns, segment.end_ns + 1]))
        if rows.stop > rows.start:
            arrays = group.received_ns[rows], group.stamps_ns[rows], group.values[rows]
            slices.append(Samples(group.names, *arrays))
    return slices


def build_time_series(
    groups: Sequence[Samples], columns: Sequence[Sequence[int]]
) -> TimeSeries | None:
    """Merge `groups`, taking `columns[i]` of `groups[i]`, since the joint order can change.

    The times are the header stamps, which have no network jitter, or the receive times if the
    publisher does not set stamps.
    """
    if not groups:
        return None
    received = np.concatenate([group.received_ns for group in groups])
    order = np.argsort(received, kind="stable") if len(groups) > 1 else slice(None)
    times = np.concatenate([group.stamps_ns for group in groups])[order]
    values = np.concatenate([g.values[:, c] for g, c in zip(groups, columns, strict=True)])[order]
    if (np.diff(times) > 0).all() and times[0] > 0:
        return TimeSeries(times, values)
    if times.min() == times.max():
        times = received[order]
    else:
        times, values = times[times > 0], values[times > 0]
        if (jump_ns := int((np.maximum.accumulate(times) - times).max())) > _MAX_REORDERING_NS:
            raise InputError(
                f"The stamps decrease by {jump_ns / 1e9:.3g} s.",
                f"Delimit episodes with {format_option_name('labels')} so that none spans a reset.",
                code="clock_restart",
                values={"jump_s": jump_ns / 1e9},
            )
    times, first_rows = np.unique(times, return_index=True)
    return TimeSeries(times, values[first_rows])
