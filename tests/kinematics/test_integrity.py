import numpy as np
import polars as pl
import pytest
from support.diagnostics import raises_input_error
from support.kinematics import T, measure, measure_rows
from support.simulate import build_trajectory

import robotally


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("x", None, "NaN"), ("x", np.inf, "infinite"), ("t", 0.01, "backwards")],
)
def test_invalid_sample_is_located(tmp_path, column, value, cause):
    path = tmp_path / "steps.csv"
    frame = build_trajectory(T, T**3)
    frame[20, column] = value
    for table in (frame, frame.drop("step")):
        table.write_csv(path)
        with pytest.raises(robotally.InputError, match=f"steps.csv, row 22: .*{cause}"):
            measure(path)


def test_timestamp_jump_is_refused_before_resampling():
    with raises_input_error("timestamp_jump") as error:
        measure(build_trajectory(T + 1e7 * (T > 1), T), units={"t": "s"})
    assert error.value.values["sample"] == 21


def test_wrapped_joint_is_unwrapped():
    wrapped = (3 + T / 4 + np.pi) % (2 * np.pi) - np.pi
    (row,) = measure_rows(build_trajectory(T, T, joint_0=wrapped))
    assert row["joint_path_length"] == pytest.approx(0.5)


def test_two_arms_need_arm_option():
    arms = {f"{side}_ee_{axis}": T * k for side, k in [("left", 1), ("right", 2)] for axis in "xyz"}
    frame = pl.DataFrame({"t": T, "episode": 0, "policy": "p", "success": True, **arms})
    assert robotally.success(frame)["success"]["rate"].item() == 1
    with pytest.raises(robotally.InputError, match=r"\barm\b"):
        measure(frame)
    assert measure_rows(frame, arm="right")[0]["path_length"] == pytest.approx(4 * 3**0.5)


def test_joint_vector_that_may_include_gripper_needs_map_option():
    frame = build_trajectory(T, T).with_columns(joint_pos=pl.concat_list(*["y"] * 7, "x", "x"))
    with pytest.raises(robotally.InputError, match=r"joint_pos\[0:7\]"):
        measure(frame)
    assert measure_rows(frame, map={"joints": "joint_pos[0:7]"})[0]["joint_path_length"] == 0
