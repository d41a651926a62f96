"""Decide what one row of a table is: an episode, a step, a stage or an item event.

Headers alone cannot decide it: `x, y, z` may be where the object stood, `time` a run's duration
and `step` a checkpoint. So `readings` tests each reading against the rows. If two remain, the table
is rejected with the option that selects each.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.batch import SIGNALS
from robotally.episodes.columns import normalize_column_name
from robotally.readers.options import SourceOptions
from robotally.readers.parameters import RowKind
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import is_scalar_column
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.evidence import Evidence
from robotally.readers.tabular.readings import list_readings
from robotally.readers.tabular.table import (
    SAMPLE_ROW_COUNT,
    build_ambiguity_error,
    wrap_read_errors,
)

_SAMPLE_GROUP_COUNT = 20
_DESCRIPTIONS = {
    "episodes": "one episode in each row",
    "steps": "the steps of episodes",
    "stages": "stages that must all succeed",
}


def decide_row_kind(
    layout: Layout, options: SourceOptions, is_named: bool
) -> tuple[RowKind, Layout]:
    """Return what a row of the table is, and the layout to read it with.

    `options.rows` overrides the evidence for a table that the caller named (`is_named`). In a
    directory it spares trajectories, events, and tables that cannot be of that kind.
    """
    requested = options.rows
    if requested and requested != "steps" and is_named:
        return requested, layout
    has_event_columns = layout.id_headers and {"t", "kind"} <= {*layout.fields}
    if has_event_columns and not layout.has_result and not layout.has_signal:
        return "events", layout
    sheet_kind: RowKind = "counts" if requested == "counts" else "episodes"
    may_be_steps = layout.has_signal or bool({"t", "step"} & {*layout.fields})
    if layout.sample.is_empty() or not (may_be_steps or layout.id_headers):
        return (requested if is_named and requested else sheet_kind), layout

    evidence = Evidence(layout, _read_complete_groups(layout, may_be_steps), options)
    kinds = list_readings(evidence)
    if kinds != ["steps"] and "episode" not in options.map and requested in (None, "steps"):
        for other in _iter_other_groupings(evidence):
            other_kinds = list_readings(other)
            is_possible = "steps" in other_kinds and bool(other.layout.id_headers)
            if other_kinds == ["steps"] or (is_possible and requested):
                return "steps", other.layout
            if is_possible:
                raise _build_row_kind_error(other, ["episodes", "steps"])
    is_declared = any(
        options.map.get(name) and name in layout.signals for name in SIGNALS
    ) or options.map.get("step")
    if not evidence.has_repeats:
        is_steps = (requested and is_named) or (is_declared and not layout.has_result)
        return ("steps" if is_steps else sheet_kind), layout
    is_trajectory = kinds == ["steps"] and layout.has_signal and bool(layout.id_headers)
    if requested in ("episodes", "steps", "stages") and not is_trajectory:
        return requested, layout
    if is_declared or (options.rate and "steps" in kinds):
        return "steps", layout
    if len(kinds) > 1:
        raise _build_row_kind_error(evidence, kinds)
    return (sheet_kind if kinds == ["episodes"] else kinds[0]), layout


def _iter_other_groupings(evidence: Evidence) -> Iterator[Evidence]:
    """Yield the rows grouped without an id that only numbers them, or by an unrecognised id."""
    layout, fields = evidence.layout, evidence.layout.fields
    if layout.id_headers:
        is_row_number = normalize_column_name(layout.id_headers[0]) == "id" or not layout.has_result
        if is_row_number and layout.has_signal and not evidence.has_repeats:
            without_id = replace(layout, fields={n: h for n, h in fields.items() if n != "episode"})
            if (ungrouped := Evidence(without_id, evidence.rows, evidence.options)).is_continuous:
                yield ungrouped
        return
    for header in layout.table.headers:
        is_id_name = header not in fields.values() and names.matches_name(names.IDENTIFIER, header)
        if is_id_name and is_scalar_column(layout.sample[header]):
            with_id = replace(layout, fields={**fields, "episode": header})
            grouped = Evidence(with_id, evidence.rows, evidence.options)
            if grouped.is_contiguous and (grouped.has_unit_counter or grouped.has_clock):
                yield grouped


def _read_complete_groups(layout: Layout, may_be_steps: bool) -> pl.DataFrame:
    """Return the sample or, if that may hold one row of each interleaved episode, whole groups."""
    sample, keys = layout.sample, layout.key_headers
    if sample.height < SAMPLE_ROW_COUNT or not layout.id_headers or not may_be_steps:
        return sample
    block_count = len(sample.select(keys).hash_rows().rle())
    if sample.n_unique(keys) == block_count < sample.height:
        return sample
    first_keys = sample.select(keys).unique(maintain_order=True).head(_SAMPLE_GROUP_COUNT)
    is_selected = pl.all_horizontal(
        pl.col(key).is_in(first_keys[key].implode(), nulls_equal=True) for key in keys
    )
    with wrap_read_errors(layout.table.path):
        return layout.table.frame.filter(is_selected).head(50 * SAMPLE_ROW_COUNT).collect()


def _build_row_kind_error(evidence: Evidence, kinds: list[RowKind]) -> InputError:
    successes = np.bincount(evidence.groups, evidence.flags == 1)
    counts = {
        "episodes": (int(successes.sum()), evidence.rows.height),
        "steps": (int((successes > 0).sum()), len(successes)),
        "stages": (int((successes == evidence.group_sizes).sum()), len(successes)),
    }
    readings = [
        (
            f"{_DESCRIPTIONS[kind]} ({format_count(counts[kind][0], 'success', 'successes')} in "
            f"{format_count(counts[kind][1], 'episode')})",
            {"rows": kind},
        )
        for kind in kinds
    ]
    cause = f"The {evidence.rows.height:,} rows that were examined can be read in several ways."
    return build_ambiguity_error(cause, readings, "ambiguous_rows", evidence.layout.table.path)
