"""The readings of a table that its rows do not contradict: episodes, steps or stages.

Steps are the only reading if the rows have a structure that separate episodes would not have. They
are one of several if nothing contradicts them.
"""

import numpy as np
import polars as pl

from robotally.episodes.columns import find_column
from robotally.readers.parameters import RowKind
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import is_scalar_column, list_distinct_words
from robotally.readers.parsing.outcomes import is_boolean_word
from robotally.readers.tabular.evidence import Evidence


def list_readings(evidence: Evidence) -> list[RowKind]:
    """Return what one of the rows in `evidence` may be."""
    layout = evidence.layout
    if not evidence.has_repeats:
        return ["episodes"]
    if stage_readings := _list_stage_readings(evidence):
        return stage_readings
    if _has_varying_length(evidence) and not evidence.is_continuous:
        return ["episodes"]
    if _proves_trajectory(evidence) if layout.has_signal else _proves_steps(evidence):
        return ["steps"]
    readings: list[RowKind] = ["episodes"]
    if _allows_steps(evidence):
        readings.append("steps")
    if (
        layout.id_headers
        and evidence.is_contiguous
        and evidence.is_descending
        and evidence.loses_initial_success
    ):
        readings.append("stages")
    return readings


def _list_stage_readings(evidence: Evidence) -> list[RowKind]:
    """Return the readings of a table that has a column of stages, with each once per episode."""
    layout, rows = evidence.layout, evidence.rows
    headers = [h for h in layout.table.headers if names.matches_name(names.STAGE_COLUMN, h)]
    if not headers or not layout.id_headers or not is_scalar_column(rows[headers[0]]):
        return []
    pairs = rows.select(pl.Series("_group", evidence.groups), headers[0])
    if np.isnan(evidence.flags).all() or pairs.is_duplicated().any():
        return []
    is_certain = evidence.is_contiguous and evidence.is_descending
    return ["stages"] if is_certain else ["episodes", "stages"]


def _has_varying_length(evidence: Evidence) -> bool:
    """An episode has one length, and one duration unless that column measures each step."""
    fields = evidence.layout.fields
    if evidence.varies_within_group("steps"):
        return True
    is_ordered = evidence.has_clock or evidence.has_unit_counter
    is_clock = fields.get("duration_s") == fields.get("t")
    return not is_ordered and not is_clock and evidence.varies_within_group("duration_s")


def _proves_trajectory(evidence: Evidence) -> bool:
    """Return whether a table with positions or vectors can only be steps."""
    layout, counter, clock = evidence.layout, evidence.counter, evidence.clock
    has_id, is_continuous = bool(layout.id_headers), evidence.is_continuous
    if not layout.has_result:
        return has_id or counter is not None or clock is not None or is_continuous
    if evidence.has_unit_counter and counter and counter.starts_at_zero and not counter.is_distinct:
        return True  # the counter restarts for each episode
    if evidence.has_unit_counter or evidence.has_clock:
        is_exact = evidence.has_origin_clock and clock is not None and clock.is_even
        is_plausible = (is_continuous or is_exact) and not evidence.loses_initial_success
        return has_id or evidence.is_latched or is_plausible or (is_continuous and is_exact)
    if has_id and evidence.is_contiguous:
        return evidence.is_latched or is_continuous
    if has_id and is_continuous and 2 * evidence.block_count < evidence.rows.height:
        return True
    # Bare x, y and z in order may be a sweep of the object's position.
    ee_headers = [coordinate.column for coordinate in layout.signals.get("ee", [])]
    is_robot = "joints" in layout.signals or any(len(header) > 1 for header in ee_headers)
    is_counted = counter is not None and counter.is_even
    return is_continuous and evidence.is_latched and (is_counted or (is_robot and clock is None))


def _proves_steps(evidence: Evidence) -> bool:
    """Return whether a table without positions or vectors can only be steps."""
    layout, counter, clock = evidence.layout, evidence.counter, evidence.clock
    has_id = bool(layout.id_headers)
    if has_id and evidence.ends_with_done and (counter or clock):
        return True
    if evidence.has_unit_counter and counter is not None:
        if evidence.loses_initial_success and not evidence.has_clock:
            return has_id and evidence.is_contiguous and _has_status_words(evidence)
        if has_id:
            # Every checkpoint has the same episodes, whereas episodes differ in length.
            is_ragged = len(set(evidence.group_sizes)) > 1
            return (
                evidence.is_contiguous or is_ragged or evidence.has_clock or not counter.is_distinct
            )
        return evidence.has_clock or (evidence.starts_unsolved and counter.starts_at_origin)
    if not evidence.has_clock or clock is None:
        return False
    if not has_id:
        # A rising time column alone is no clock, since any sheet may have been sorted.
        has_reward = any(find_column(name, layout.table.headers) for name in ("reward", "done"))
        return has_reward and clock.is_even and clock.starts_at_origin and evidence.starts_unsolved
    if evidence.loses_initial_success:
        return False
    # Episodes that end together in parallel environments also have close timestamps.
    is_one_rollout = evidence.starts_unsolved or not layout.has_result or clock.is_even
    return clock.starts_at_origin or (evidence.is_contiguous and is_one_rollout)


def _allows_steps(evidence: Evidence) -> bool:
    """Return whether the rows could be steps, although nothing proves it."""
    layout, counter, clock = evidence.layout, evidence.counter, evidence.clock
    if layout.id_headers:
        is_blocked = evidence.is_contiguous and int(evidence.group_sizes.min()) > 1
        return (
            evidence.has_unit_counter
            or evidence.has_origin_clock
            or evidence.is_continuous
            or (evidence.is_contiguous and (layout.has_signal or evidence.has_clock))
            or (is_blocked and (evidence.is_latched or evidence.has_unknown_counter))
        )
    if not layout.has_result:
        return False
    if evidence.is_continuous and (evidence.has_clock or not evidence.loses_initial_success):
        return True
    if evidence.has_unit_counter and counter is not None and counter.starts_at_origin:
        return True
    is_clock = (
        evidence.has_clock
        and clock is not None
        and (layout.has_signal or clock.starts_at_zero or clock.is_timestamp)
    )
    if (
        is_clock
        and clock is not None
        and clock.starts_at_zero
        and (clock.is_even or not clock.is_distinct)
    ):
        return True
    is_ordered = counter is not None and counter.is_rising and counter.is_even
    return (is_ordered or is_clock) and evidence.starts_unsolved


def _has_status_words(evidence: Evidence) -> bool:
    """Return whether the outcome column holds words such as "ok", of which the last one counts."""
    fields = evidence.layout.fields
    if "success" in fields or not evidence.is_descending:
        return False
    return not all(map(is_boolean_word, list_distinct_words(evidence.rows[fields["outcome"]])))
