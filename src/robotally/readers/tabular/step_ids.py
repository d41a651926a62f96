"""Find the episode id of a step table in which no header names one."""

from dataclasses import replace

import numpy as np

from robotally.core.errors import InputError
from robotally.episodes.batch import Bools
from robotally.episodes.columns import find_column
from robotally.episodes.fields import ROW
from robotally.episodes.trajectories.integrity import TrajectoryError
from robotally.episodes.trajectories.resets import find_discontinuities
from robotally.episodes.trajectories.segments import Segments
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import is_scalar_column
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.evidence import Evidence
from robotally.readers.tabular.table import TableLog, build_ambiguity_error


def assign_step_id(layout: Layout, options: SourceOptions, log: TableLog) -> Layout:
    """Make a column the episode id if the robot or the clock resets exactly where it changes.

    Without an id each file is one episode, so any other sign of a boundary is an error.
    """
    if layout.id_headers or "episode" in options.map or layout.sample.height < 2:
        return layout
    evidence = Evidence(layout, layout.sample, options)
    order, is_same_group = evidence.file_order, evidence.is_same_group
    signal_headers = {c.column for coordinates in layout.signals.values() for c in coordinates}
    for column in layout.sample:
        header = column.name
        if header in (ROW, *layout.fields.values(), *signal_headers) or not is_scalar_column(
            column
        ):
            continue
        values = column.hash().to_numpy()[order]
        is_change = (values[1:] != values[:-1]) & is_same_group
        block_count = is_change.sum() + len(evidence.group_sizes)
        # An id never returns to an earlier value, and labels several rows.
        is_blocked = len(set(zip(evidence.groups[order], values, strict=True))) == block_count
        if not is_change.any() or not is_blocked or 2 * block_count > len(values):
            continue
        is_id_name = names.matches_name(names.IDENTIFIER, header)
        is_reset = _is_reset(evidence, is_change)
        if is_reset and (is_id_name or _is_restart(evidence, is_change)):
            log.add_note(
                "field_inferred",
                f"episode is read from {header!r}.",
                field="episode",
                column=header,
            )
            return replace(layout, fields={**layout.fields, "episode": header})
        if is_reset or is_id_name:
            raise build_id_error(header, layout)

    if (row := _find_episode_start(evidence)) is not None:
        raise InputError(
            "A new episode starts at this row, but the table has no episode id.",
            "Add a column named episode, or save each episode as a file of its own.",
            layout.table.path,
            layout.sample[ROW][row],
            code="missing_episode_id",
        )
    return layout


def build_id_error(header: str, layout: Layout) -> InputError:
    """Return the error for a column `header` that may or may not be the episode id."""
    return build_ambiguity_error(
        f"The table has no episode id, and {header!r} changes from one block of rows to the next.",
        [
            ("one episode in each block", {"map": {"episode": header}}),
            ("one episode in the file", {"map": {"episode": ""}}),
        ],
        "ambiguous_episode_id",
        layout.table.path,
    )


def _find_episode_start(evidence: Evidence) -> int | None:
    """Return a row inside a group that follows `done` or a reset of the robot."""
    order, done = evidence.step_order, find_column("done", evidence.layout.table.headers)
    if done and is_scalar_column(evidence.rows[done]):
        is_after_done = (np.diff(evidence.read_flags(done)[order]) < 0) & evidence.is_same_group
        if is_after_done.any():
            return int(order[is_after_done.argmax() + 1])
    positions = evidence.positions
    if positions is None or not evidence.layout.has_result or np.isnan(positions).any():
        return None
    segments = Segments.from_row_counts(evidence.group_sizes)
    try:
        find_discontinuities(positions[order].T, segments, None, segments.first_rows)
    except TrajectoryError as error:
        return int(order[error.row])
    return None


def _is_restart(evidence: Evidence, is_boundary: Bools) -> bool:
    """Return whether the counter or the clock goes back at every boundary."""
    fields = evidence.layout.fields
    clocks = (evidence.read_numbers(fields[name]) for name in ("step", "t") if name in fields)
    return any((np.diff(clock[evidence.file_order])[is_boundary] < 0).all() for clock in clocks)


def _is_reset(evidence: Evidence, is_boundary: Bools) -> bool:
    """Return whether the clock restarts, or the robot moves further than in any other step."""
    if _is_restart(evidence, is_boundary):
        return True
    if evidence.positions is None:
        return False
    squares = (np.diff(evidence.positions[evidence.file_order], axis=0) ** 2).sum(axis=1)
    others = np.nan_to_num(squares[evidence.is_same_group & ~is_boundary])
    # Twice the distance, so that a step at peak speed is no reset.
    return bool((squares[is_boundary] > 4 * others.max(initial=0)).all())
