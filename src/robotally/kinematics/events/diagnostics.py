"""Why events could not be detected, and what the calibration found."""

from collections.abc import Iterator

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.kinematics.events.detection import Detection


def describe_problem(code: str) -> str:
    """Return the clause that explains a `grasp_problem` or a `hand_problem`."""
    return {
        "no_trajectory": "there is no usable trajectory",
        "no_gripper": f"no gripper signal is recorded ({format_option_name('map')} names one)",
        "gripper_constant": "the gripper signal does not change",
        "gripper_is_command": "the gripper signal looks like a command, not a measured opening, "
        "so it is the same with and without an object",
        "empty_level_unknown": "the gripper always closes to one level, and no success shows "
        "whether it then holds an object",
        "object_not_visible": "the task succeeds without an object between the fingers, as in "
        "pushing, with suction or with a very thin object",
        "no_hand": "no position of the arm is recorded in a known unit "
        f"({format_options(units={'ee': Placeholder('UNIT')})} declares one)",
        "joints_only": "only joint angles are recorded, which do not locate a target",
    }[code]


def build_detection_diagnostics(table: pl.DataFrame, detection: Detection) -> Iterator[Diagnostic]:
    """Yield the reason for each kind of null count in the episode `table`."""
    frame = detection.episodes.with_columns(table["policy"])
    hand_problems = frame.filter(pl.col("hand_problem") != "no_trajectory")
    for column, rows in [("grasp_problem", frame), ("hand_problem", hand_problems)]:
        groups = rows.drop_nulls(column).group_by(column, maintain_order=True)
        for code, count, policies in groups.agg(pl.len(), pl.col("policy").unique().sort()).rows():
            events = {
                "no_trajectory": "Events",
                "no_hand": "Stalls and placements",
                "joints_only": "Placements",
            }.get(code, "Grasp events")
            yield Diagnostic(
                "events_not_detectable",
                f"{events} are unknown in {format_count(count, 'episode')} of "
                f"{format_list(policies, 4)}: {describe_problem(code)}.",
                values={"reason": code, "episode_count": count, "policies": policies},
            )


def describe_calibrations(detection: Detection) -> Iterator[Diagnostic]:
    """Yield the levels of each calibrated gripper, in the unit of its signal."""
    used = detection.episodes.filter(pl.col("grasp_problem").is_null())["calibration"].unique()
    for calibration in (detection.calibrations[index] for index in used.sort()):
        threshold = calibration.convert_to_signal(calibration.empty_threshold)
        message = (
            f"The gripper signal is read as {'closure' if calibration.is_closure else 'opening'}: "
            f"open at {calibration.open_level:.3g}, and empty "
            f"{'above' if calibration.is_closure else 'below'} {threshold:.3g}."
        )
        if not calibration.is_empty_seen:
            message += " It was not seen to close on nothing."
        yield Diagnostic(
            "gripper_calibrated",
            message,
            values={
                "is_closure": calibration.is_closure,
                "open_level": calibration.open_level,
                "empty_threshold": threshold,
                "is_empty_seen": calibration.is_empty_seen,
            },
        )


def compare_item_counts(table: pl.DataFrame, placements: pl.Series) -> Iterator[Diagnostic]:
    """Compare each episode's detected `placements` with `items_moved` in the episode `table`."""
    runs = table.select("policy", "episode", "items_moved", placements=placements).drop_nulls()
    if runs.is_empty():
        return
    detected, recorded = int(runs["placements"].sum()), int(runs["items_moved"].sum())
    differing = runs.filter(pl.col("placements") != pl.col("items_moved"))
    values = {"detected": detected, "recorded": recorded, "run_count": differing.height}
    if differing.is_empty():
        message = f"Detected placements equal items_moved in {format_count(runs.height, 'run')}."
        yield Diagnostic("placements_agree", message, values=values)
        return
    examples = (
        f"{policy} episode {episode} has {count} for {moved}"
        for policy, episode, moved, count in differing.head(4).rows()
    )
    yield Diagnostic(
        "placements_disagree",
        f"Detected placements disagree with items_moved in {differing.height:,} of "
        f"{format_count(runs.height, 'run')} ({detected:,} detected, {recorded:,} recorded): "
        f"{format_list(examples, 4)}{', among others' * (differing.height > 4)}.",
        severity="warning",
        values=values,
    )
