"""Group episodes by their gripper, and calibrate each group on a sample."""

import numpy as np

from robotally.episodes.batch import Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import SOURCE
from robotally.episodes.source import Source
from robotally.kinematics.events.gripper import (
    Evidence,
    GripperCalibration,
    GripperProblem,
    calibrate_gripper,
)
from robotally.kinematics.events.reading import iter_track_loaders
from robotally.kinematics.events.tracks import Tracks

_MAX_SAMPLE_SIZE = 1_500  # episodes, for each calibration
_MAX_OPEN_LEVEL_DIFFERENCE = 0.03  # between policies that share a gripper, as a share of its range


def calibrate_grippers(
    episodes: Episodes, policy: Ints, evidence: Evidence
) -> tuple[Ints, list[GripperCalibration | GripperProblem]]:
    """Return each episode's index in the list of calibrations, or -1, and that list.

    `policy`, a dense index, and the arrays of `evidence` have shape (episodes,).
    """
    descriptions = list(map(_describe_gripper, episodes.sources))
    source_index = episodes.table[SOURCE].to_numpy()
    group = np.full(len(episodes), -1)
    outcomes: list[GripperCalibration | GripperProblem] = []
    for description in dict.fromkeys(filter(None, descriptions)):
        indices = [index for index, other in enumerate(descriptions) if other == description]
        rows = np.flatnonzero(np.isin(source_index, indices))
        positions = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_SAMPLE_SIZE)).astype(np.int64)
        loaders = iter_track_loaders(episodes, rows[positions], with_hand=False)
        parts = [tracks for load in loaders for tracks in load() if tracks.gripper is not None]
        if not parts:
            continue
        sample = Tracks.concatenate_grippers(parts)
        model = _group_policies(sample, policy)
        for index, subset in sample.split_episodes(model[policy[sample.table_rows]]):
            group[rows[model[policy[rows]] == index]] = len(outcomes)
            sampled = Evidence(*(values[subset.table_rows] for values in evidence))
            outcomes.append(calibrate_gripper(subset, sampled))
    return group, outcomes


def _describe_gripper(source: Source) -> tuple[object, ...] | None:
    """Return a key that is equal for sources that log a gripper in the same way."""
    name = next((name for name in ("fingers", "gripper") if name in source.signals), None)
    if name is None:
        return None
    unit = next((unit for signal, unit in source.units.items() if signal == name), None)
    return source.format, source.columns.get(name), unit


def _group_policies(sample: Tracks, policy: Ints) -> Ints:
    """Return an index for each policy, which is equal for those whose grippers open equally far."""
    assert sample.gripper is not None
    first_rows, sample_policy = sample.segments.first_rows, policy[sample.table_rows]
    levels = np.array(
        [
            np.minimum.reduceat(sample.gripper, first_rows),
            sample.gripper[first_rows],
            np.maximum.reduceat(sample.gripper, first_rows),
        ]
    )
    tolerance = _MAX_OPEN_LEVEL_DIFFERENCE * np.ptp(levels)
    model = np.zeros(policy.max() + 1, np.int64)
    open_levels: list[float] = []
    for index in np.unique(sample_policy):
        low, initial, high = np.median(levels[:, sample_policy == index], axis=1)
        open_level = high if initial - low > (high - low) / 4 else low
        matches = [i for i, other in enumerate(open_levels) if abs(open_level - other) <= tolerance]
        model[index] = matches[0] if matches else len(open_levels)
        if not matches:
            open_levels.append(open_level)
    return model
