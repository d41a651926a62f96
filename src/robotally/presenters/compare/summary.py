"""The table of `compare` in a short summary."""

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.compare.regressions import find_task_regressions
from robotally.document.tables import Column, TableView
from robotally.presenters.compare.formatting import build_difference_column, build_score_column
from robotally.presenters.labels import build_label_columns


def build_summary_views(estimate: CompareEstimate) -> list[TableView]:
    """Return the tasks in which the first policy is behind."""
    frame, keys = find_task_regressions(estimate)
    metric = estimate.settings.test.metric
    columns = [
        *build_label_columns(frame, [key for key in keys if key not in ("a", "b")], "task"),
        Column("b", "Against"),
        build_score_column(metric, "score_a", "A"),
        build_score_column(metric, "score_b", "B"),
        build_difference_column(metric),
        Column("significant", "Significant"),
    ]
    caption = "Significance is corrected over all tasks; chance alone puts a policy behind in some."
    return [
        TableView(f"Tasks where {estimate.runs.names[0]} (A) is behind", frame, columns, caption)
    ]
