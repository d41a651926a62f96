"""The presenter of `convert`."""

from robotally.analyses.convert import ConversionSummary, convert_episodes
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count, format_list
from robotally.document.model import NextStep
from robotally.presenters.spec import AnalysisSpec, Presentation
from robotally.storage.store.schema import STORE_VERSION


def _present_summary(summary: ConversionSummary) -> Presentation:
    row = summary.store.frame.row(0, named=True)
    counts = [format_count(row[f"{noun}s"], noun) for noun in ("episode", "event", "step")]
    dropped_columns = Diagnostic(
        "step_columns_not_stored",
        f"The store keeps the signals of each step, but not {format_list(summary.dropped_columns)}."
        " Keep the original files too.",
        values={"columns": list(summary.dropped_columns)},
    )
    return Presentation(
        findings=[f"Wrote {format_list(counts)} to {row['path']}."],
        diagnostics=[dropped_columns] if summary.dropped_columns else [],
        method={"store_version": STORE_VERSION},
        next_steps=[NextStep("check")],
    )


SPEC = AnalysisSpec(
    name="convert", title="Convert", compute=convert_episodes, present=_present_summary
)
