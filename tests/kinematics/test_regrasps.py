import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from support.kinematics import T, measure_rows
from support.simulate import build_trajectory

from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.block import Block
from robotally.kinematics.regrasps import RegraspCounter


def count_regrasps_by_loop(opening, min_displacement):
    closing_count, is_closing, low, high = 0, None, opening[0], opening[0]
    for value in opening:
        low, high = min(low, value), max(high, value)
        if is_closing is not True and high - value > min_displacement:
            closing_count, is_closing, low = closing_count + 1, True, value
        elif is_closing is not False and value - low > min_displacement:
            is_closing, high = False, value
    return max(closing_count - 1, 0)


@given(st.lists(st.lists(st.integers(0, 21), min_size=1, max_size=40), min_size=1, max_size=6))
def test_regrasps_match_loop_while_range_grows(openings):
    counter, states = RegraspCounter(source=None), []
    for row, opening in enumerate(openings):
        signals = {"gripper": [np.array(opening, float)]}
        segments = Segments(np.array([0, len(opening)]))
        counter.calibrate_thresholds(signals, segments)
        states.append((np.array([row]), counter.reduce_block(Block(signals, segments, np.ones(1)))))
    min_displacement = np.ptp(np.concatenate(openings)) / 4
    expected = [count_regrasps_by_loop(opening, min_displacement) for opening in openings]
    assert counter.finalize(states).columns["regrasps"].tolist() == expected


def test_gripper_range_comes_from_whole_source():
    narrow = build_trajectory(T, T, gripper=0.01 * (np.arange(41) // 5 % 2))
    wide = build_trajectory(T, T, episode=1, gripper=0.08 * (np.arange(41) // 10 % 2))
    steps = pl.concat([narrow, wide])
    assert [row["regrasps"] for row in measure_rows(steps)] == [0, 1]
    assert measure_rows(steps, where={"episode": 0})[0]["regrasps"] == 0
