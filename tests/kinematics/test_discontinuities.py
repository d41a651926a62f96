import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.kinematics import LIBERO_OPTIONS, T, measure, measure_rows
from support.simulate import build_trajectory

from robotally.episodes.trajectories.resets import find_discontinuities
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.unwrap import unwrap_joints

REACH = 0.15 * (1 - np.cos(np.pi * T / 2))
OPENING = np.clip(0.08 - 0.05 * T, 0.01, None)
SIGNAL_METRICS = ["jerk_mean", "jerk_p95", "path_length", "gripper_travel", "sparc", "regrasps"]
DISCONTINUITY_CODES = {"stale_first_row", "reset_last_row", "position_jump"}


def build_episode(x, rate=20, **columns):
    return build_trajectory(np.arange(len(x)) / rate, np.asarray(x), **columns)


@pytest.mark.parametrize("rate", [20, 200])
@pytest.mark.parametrize("start_offset", [0, 0.02, -0.4])
def test_last_row_after_reset_is_dropped(rate, start_offset):
    clean = build_episode(REACH, rate, gripper=OPENING)
    faulty = build_episode([*REACH, start_offset], rate, gripper=[*OPENING, 0.08])
    expected = measure_rows(clean, metrics=SIGNAL_METRICS)
    assert measure_rows(faulty, metrics=SIGNAL_METRICS) == expected
    assert measure_rows(faulty, metrics=["gripper_travel"])[0]["gripper_travel"] == pytest.approx(
        expected[0]["gripper_travel"], rel=0.01
    )
    assert find_diagnostic(measure(faulty), "reset_last_row").values == {"episode_count": 1}
    assert not DISCONTINUITY_CODES & {*get_codes(measure(clean))}


def test_first_row_before_reset_is_dropped():
    faulty = build_episode([0.28, *REACH], gripper=[0.01, *OPENING])
    (expected,) = measure_rows(build_episode(REACH, gripper=OPENING), metrics=SIGNAL_METRICS)
    assert measure_rows(faulty, metrics=SIGNAL_METRICS) == [pytest.approx(expected)]
    assert "stale_first_row" in get_codes(measure(faulty))


def test_reset_is_found_in_joints_of_unknown_unit():
    frame = build_episode([*REACH, 0]).select(pl.exclude("x", "y", "z"), joint_0=300 * pl.col("x"))
    assert measure_rows(frame)[0]["joint_path_length"] == pytest.approx(90)


@pytest.mark.parametrize("rollout_count", [2, 5])
def test_reset_inside_episode_is_refused(tmp_path, rollout_count):
    x = np.concatenate([REACH + 0.01 * i for i in range(rollout_count)])
    build_episode(x).write_csv(tmp_path / "steps.csv")
    with raises_input_error("reset_inside_episode") as error:
        measure(tmp_path / "steps.csv")
    assert (error.value.values["sample"], error.value.row) == (41, 43)


@pytest.mark.parametrize(
    "x",
    [np.where(T > 1, REACH + 0.5, REACH), np.where(T == 1.5, 0, REACH)],
    ids=["step", "outlier"],
)
def test_jump_nulls_metrics_of_that_episode_only(x):
    measurement = measure(pl.concat([build_episode(x, episode=0), build_episode(REACH, episode=1)]))
    assert measurement.table["path_length"].to_list() == [None, pytest.approx(0.3)]
    assert find_diagnostic(measurement, "position_jump").values["episodes"] == ["0"]


@pytest.mark.parametrize(
    "frame",
    [
        build_trajectory(T, REACH).filter(~pl.col("t").is_between(0.3, 1.6)).drop("step"),
        build_episode(np.where((T > 0.3) & (T < 1.5), REACH[6], REACH)),
        build_episode([*np.random.default_rng(0).normal(0, 1e-6, 40), 1e-3]),
        build_episode([*REACH, *REACH[::-1]]),
    ],
    ids=["gap", "held samples", "late start", "return to start"],
)
def test_real_motion_is_not_a_discontinuity(frame):
    assert not DISCONTINUITY_CODES & {*get_codes(measure(frame))}


@pytest.mark.parametrize("row_count", [10, 30])
def test_noise_and_random_walks_are_not_discontinuities(row_count):
    noise = np.random.default_rng(0).normal(size=(3, 2000 * row_count))
    segments = Segments(np.arange(2001) * row_count)
    for positions in (noise, noise.cumsum(axis=1)):
        flags = find_discontinuities(positions, segments, None, segments.first_rows)
        assert not np.any(list(vars(flags).values()))


def test_real_data_has_no_discontinuity(samples):
    for path, options in [("libero_vla", LIBERO_OPTIONS), ("so100_log", {})]:
        assert not DISCONTINUITY_CODES & {*get_codes(measure(samples / path, **options))}


@given(
    period=st.sampled_from([2 * np.pi, 360, 4096]),
    lower_limit=st.sampled_from([-0.5, 0]),
    speed=st.floats(-0.2, 0.2),
    noise=st.sampled_from([0, 1e-4, 3e-3]),
    seed=st.integers(0, 99),
)
def test_wrapped_joint_has_steps_of_unwrapped_joint(period, lower_limit, speed, noise, seed):
    noise_before, noise_after = np.random.default_rng(seed).normal(0, noise, (2, len(T)))
    turns = lower_limit + speed * (T - 1) + noise_before
    wrapped = period * ((turns - lower_limit) % 1 + lower_limit + noise_after)
    segments = Segments(np.array([0, len(T), 2 * len(T)]))
    (actual,) = unwrap_joints([np.tile(wrapped, 2)], segments, is_radians=False)
    assert actual[: len(T)].tolist() == actual[len(T) :].tolist()
    expected_steps = period * np.diff(turns + noise_after)
    assert np.diff(actual[: len(T)]) == pytest.approx(expected_steps, abs=1e-9)


def test_step_of_six_degrees_is_not_a_wrap():
    frame = build_trajectory(T, T, joint_0=np.where(T < 1, -3.0, 3.0), joint_1=90.0)
    assert measure_rows(frame)[0]["joint_path_length"] == pytest.approx(6)
