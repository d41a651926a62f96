"""Split each episode's duration, path length and gripper travel among its phases."""

import numpy as np
import polars as pl

from robotally.episodes.batch import Floats, Ints
from robotally.kinematics.events.stalls import Stalls
from robotally.kinematics.events.tracks import RATE_HZ, Tracks

PHASES = ("approach", "grasp", "carry", "release", "recovery")
# Recovery is split by the event that began it.
SUBPHASES = (*PHASES[:-1], "missed_grasp_recovery", "slip_recovery")
ADDITIVE_METRICS = ("duration_s", "path_length", "gripper_travel")

_APPROACH, _GRASP, _CARRY, _RELEASE, _MISS_RECOVERY, _SLIP_RECOVERY = range(len(SUBPHASES))


def find_phase_starts(tracks: Tracks, attempts: pl.DataFrame) -> tuple[Ints, Ints]:
    """Return the sorted rows at which a phase starts, and each one's index in `SUBPHASES`.

    `attempts` is the result of `classify_closings`. Of equal rows, the last applies.
    """
    ending = pl.col("ending")
    is_miss, is_pick = ending == "missed_grasp", ending != "missed_grasp"
    follows_attempt = pl.col("episode") == pl.col("episode").shift()
    is_recovering = follows_attempt & ending.shift().is_in(["missed_grasp", "slip"])
    is_recovering = is_recovering.fill_null(False)
    precedes_attempt = pl.col("episode") == pl.col("episode").shift(-1)
    transitions = [
        (is_miss & ~is_recovering, "start", _MISS_RECOVERY),
        (is_pick & ~is_recovering, "start", _GRASP),
        (is_pick, "held", _CARRY),
        (ending == "slip", "stop", _SLIP_RECOVERY),
        (ending == "release", "stop", _RELEASE),
        ((ending == "release") & precedes_attempt, "opened", _APPROACH),
    ]
    rows, phases = [tracks.segments.first_rows], [np.full(len(tracks.table_rows), _APPROACH)]
    for condition, column, phase in transitions:
        rows.append(attempts.filter(condition)[column].to_numpy())
        phases.append(np.full(len(rows[-1]), phase))
    all_rows, all_phases = np.concatenate(rows), np.concatenate(phases)
    order = np.lexsort([all_phases, all_rows])
    return all_rows[order], all_phases[order]


def sum_by_phase(tracks: Tracks, phase_starts: tuple[Ints, Ints], stalls: Stalls) -> Floats:
    """Return an array of shape (episodes, `ADDITIVE_METRICS`, `SUBPHASES`, 2).

    The last axis separates the part outside stalls from the part inside them. A metric whose
    signal is not recorded is NaN.
    """
    segments, (start_rows, phases) = tracks.segments, phase_starts
    cuts = np.unique(np.concatenate([start_rows, stalls.start, stalls.stop]))
    phase = phases[np.searchsorted(start_rows, cuts, "right") - 1]
    is_stalled = np.searchsorted(np.ravel(stalls, "F"), cuts, "right") % 2
    shape = (len(tracks.table_rows), len(SUBPHASES), 2)
    bins = np.ravel_multi_index((segments.find_episodes(cuts), phase, is_stalled), shape)

    def sum_steps(steps: Floats) -> Floats:
        totals = np.add.reduceat(segments.fill_tails(steps, 1), cuts)
        return np.bincount(bins, totals, np.prod(shape)).reshape(shape).astype(np.float64)

    totals = np.full((shape[0], len(ADDITIVE_METRICS), *shape[1:]), np.nan)
    totals[:, 0] = sum_steps(np.ones(segments.offsets[-1])) / RATE_HZ
    if tracks.hand is not None and tracks.is_cartesian:
        steps = np.diff(tracks.hand)
        totals[:, 1] = sum_steps(np.append(np.sqrt(np.einsum("ij,ij->j", steps, steps)), 0))
    if tracks.gripper is not None:
        totals[:, 2] = sum_steps(np.append(np.abs(np.diff(tracks.gripper)), 0))
    return totals
