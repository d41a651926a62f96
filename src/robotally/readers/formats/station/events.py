"""Derive item events from taps, so that they agree with the operator's final count."""

from collections.abc import Sequence

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_list
from robotally.episodes.fields import INDEX
from robotally.storage.station.history import Run

_EVENT_SCHEMA = pl.Schema({INDEX: pl.Int64, "time_s": pl.Float64, "kind": pl.String})


def build_event_table(runs: Sequence[Run]) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Return the events of the scored `runs`, and a diagnostic for each kind of adjustment.

    Placement taps beyond a run's count are dropped, latest first. Where a correction has raised
    the count of a run that was fully tapped, the missing placements are interpolated.
    """
    rows: list[tuple[int, float, str]] = []
    trimmed_codes, interpolated_codes = [], []
    for index, run in enumerate(runs):
        assert run.result is not None
        taps, count = run.valid_taps, run.result.items_moved or 0  # None under a rubric
        times = [tap.time_s for tap in taps if tap.kind == "place"]
        if len(times) > count:
            trimmed_codes.append(run.code)
        elif len(times) < count and run.was_fully_tapped:
            interpolated_codes.append(run.code)
            times += _interpolate_times(run, count - len(times), count == run.task.items)
        events = [(time_s, "place") for time_s in times[:count]]
        events += [(tap.time_s, tap.kind) for tap in taps if tap.kind in ("drop", "assist")]
        rows += [(index, *event) for event in sorted(events)]
    diagnostics = [
        Diagnostic(code, template.format(format_list(run_codes, 20)), values={"runs": run_codes})
        for code, run_codes, template in (
            (
                "station_placements_trimmed",
                trimmed_codes,
                "The count is lower than the Placed taps in {}, so the last taps are left out. "
                "A correction can remove other taps in their place.",
            ),
            (
                "station_placements_interpolated",
                interpolated_codes,
                "A correction added items without a tap to {}. Their times are spaced evenly "
                "between the last tap and the end of the run. A correction can add the true taps.",
            ),
        )
        if run_codes
    ]
    return pl.DataFrame(rows, _EVENT_SCHEMA, orient="row"), diagnostics


def _interpolate_times(run: Run, missing_count: int, is_complete: bool) -> list[float]:
    """Space the times after the last tap. The last item of a complete run is placed at its end."""
    assert run.duration_s is not None
    start_s = max((tap.time_s for tap in run.valid_taps if tap.kind != "assist"), default=0.0)
    step_s = (run.duration_s - start_s) / (missing_count + (not is_complete))
    return [min(start_s + step_s * (n + 1), run.duration_s) for n in range(missing_count)]
