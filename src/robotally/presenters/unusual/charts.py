"""The traces of each unusual episode, over those of a typical one."""

from collections.abc import Iterator, Mapping

import polars as pl

from robotally.analyses.unusual.estimation import MAX_TRACED_EPISODES, UnusualEstimate
from robotally.document.figure import Figure, Panel, VideoLink
from robotally.document.style import GREY, NAVY
from robotally.kinematics.units import UNKNOWN_UNIT
from robotally.presenters.charts.panels import build_line_panel

_LABEL_BY_ROLE = {"typical": "Typical episode", "unusual": "This episode"}
_LEGEND = {_LABEL_BY_ROLE["typical"]: GREY, _LABEL_BY_ROLE["unusual"]: NAVY}


def build_figures(estimate: UnusualEstimate) -> Iterator[Figure]:
    """Yield one figure for each episode that has traces."""
    if estimate.traces is None:
        return
    for row in estimate.unusual_episodes.frame.head(MAX_TRACED_EPISODES).to_dicts():
        samples = estimate.traces.frame.filter(number=row["number"])
        caption = (
            f"{row['policy']} · {row['task']} · {row['condition']} · episode {row['episode']}. "
            f"The typical one is episode {row['typical_episode']} of {row['typical_condition']}."
        )
        links = [
            VideoLink("This episode's video", row["video"], row["file"]),
            VideoLink("The typical one's video", row["typical_video"], row["typical_file"]),
        ]
        if panels := list(_build_panels(samples, estimate.units)):
            name, videos = f"episode_{row['number']}", [link for link in links if link.video]
            yield Figure(name, row["reason"], caption, panels, 3, _LEGEND, videos=videos)


def _build_panels(samples: pl.DataFrame, units: Mapping[str, str]) -> Iterator[Panel]:
    length_unit, angle_unit, opening_unit = (
        units.get(name, UNKNOWN_UNIT)
        for name in ("path_length", "joint_path_length", "gripper_travel")
    )
    plots = [("Joint speed", "time_s", "joint_speed", f"Speed ({angle_unit}/s)")]
    if samples["x"].count():
        # The path is projected onto the two axes along which it extends furthest.
        extents = samples.select(pl.max(axis) - pl.min(axis) for axis in "xyz").row(0, named=True)
        x, y = sorted(sorted(extents, key=extents.__getitem__)[1:])
        plots = [
            ("Path, from the dot", x, y, f"{y} ({length_unit})"),
            ("Speed", "time_s", "speed", f"Speed ({length_unit}/s)"),
        ]
    plots.append(("Gripper", "time_s", "gripper", f"Opening ({opening_unit})"))
    for title, x, y, y_title in plots:
        points = samples.drop_nulls([x, y]).select(
            x=x,
            y=y,
            series=pl.col("role").replace(_LABEL_BY_ROLE),
            order=pl.int_range(pl.len()).over("role"),
        )
        if points.height:
            x_title = "Time (s)" if x == "time_s" else f"{x} ({length_unit})"
            yield build_line_panel(title, points, (x_title, y_title), _LEGEND, path=x != "time_s")
