"""The table views of `capacity`."""

from robotally.analyses.capacity import CapacityEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.labels import build_label_columns

STATION_UPH_COLUMN = Column("station_uph", "Units/hour a station", "number", interval=True)


def build_views(estimate: CapacityEstimate) -> list[TableView]:
    """Return the needs at the estimate and at the cautious limit."""
    frame, keys = estimate.capacity
    labels = build_label_columns(frame, keys, "policy")

    def build_columns(suffix: str) -> list[Column]:
        names = {
            "stations": "Stations",
            "operators": "Operators",
            "interventions_per_shift": "Interventions a shift",
        }
        return [
            Column(name + suffix, label, "count")
            for name, label in names.items()
            if frame[name].count()
        ]

    columns = [*labels, STATION_UPH_COLUMN, *build_columns("")]
    if frame["operator_utilization"].count():
        columns.append(Column("operator_utilization", "Operators busy", "share", 0))
    if frame["assists_per_shift"].count():
        columns.append(Column("assists_per_shift", "Assists a shift", "count"))
    caption = (
        "A station's rate includes resets and recoveries, but no waiting for an operator; the "
        "counts include that. An intervention is a run that does not succeed."
    )
    return [
        TableView(f"For {estimate.demand.target_uph:,g} units an hour", frame, columns, caption),
        TableView(
            "At the cautious limit",
            frame,
            [
                *labels,
                Column("station_uph_low", "Units/hour a station", "number"),
                *build_columns("_high"),
            ],
            "At the lower 95% limit of a station's rate.",
            always_expanded=True,
        ),
    ]
