"""The diagnostics of item events, which `items`, `compare` and `plan` share."""

from collections.abc import Iterator

from robotally.analyses.items.timeline import TimelineAudit
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name
from robotally.core.text import format_count, format_list


def describe_audit(audit: TimelineAudit) -> Iterator[Diagnostic]:
    """Yield where events and runs disagree, and what the horizon cuts off."""
    for code, ids, problem in [
        ("events_miscounted", audit.miscounted_runs, "disagree with items_moved"),
        ("events_after_end", audit.overdue_runs, "continue after the run's duration"),
    ]:
        if len(ids):
            yield Diagnostic(
                code,
                f"The events of {format_count(len(ids), 'run')} {problem} ({format_list(ids)}). "
                "The events were used.",
                values={"run_count": len(ids)},
            )
    if cells := audit.unannotated_cells.rows():
        descriptions = format_list(f"{name} on {label} ({count})" for name, label, count in cells)
        yield Diagnostic(
            "unannotated_runs",
            f"Some runs moved items and have no events: {descriptions}. Excluding them would keep "
            "mostly the runs that moved nothing, so these classes get no per-item score.",
            values={"cells": [list(cell) for cell in cells[:20]]},
        )
    if count := audit.late_success_count:
        yield Diagnostic(
            "successes_after_horizon",
            f"{format_count(count, 'success', 'successes')} took longer than the horizon of "
            f"{audit.horizon:g} s and counted as no success. {format_option_name('horizon')} sets "
            "it.",
            values={"count": count, "horizon_s": audit.horizon},
        )
