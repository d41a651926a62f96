import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from support.diagnostics import find_diagnostic, raises_input_error
from support.kinematics import T, measure, measure_rows
from support.simulate import build_trajectory

import robotally
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.resample import resample_signals


def test_rate_and_its_source_are_reported():
    measurement = measure(build_trajectory(T, T**3))
    assert measurement.method["rates"] == [
        {"rate_hz": 20, "source": "the file's clock", "even": True, "episodes": 1}
    ]
    assert find_diagnostic(measurement, "sampling_rate").values["rates_hz"] == [20]


def test_rate_has_no_default():
    frame = build_trajectory(T, T**3, clock=False)
    with raises_input_error("missing_rate"):
        measure(frame)
    assert robotally.success(frame)["success"]["rate"].item() == 1
    assert measure_rows(frame, metrics=["path_length"]) == [{"path_length": pytest.approx(8)}]
    (row,) = measure_rows(frame, rate=20)
    assert (row["jerk_mean"], row["duration_s"]) == pytest.approx((6, 41 / 20))


def test_time_column_that_counts_steps_is_not_a_clock():
    with raises_input_error("missing_rate"):
        measure(build_trajectory(np.arange(41), T**3))


def test_clock_in_milliseconds_needs_its_unit():
    frame = build_trajectory(T * 1000, T**3)
    with pytest.raises(robotally.InputError, match=r"units.*\bms\b"):
        measure(frame)
    assert measure_rows(frame, units={"t": "ms"})[0]["jerk_mean"] == pytest.approx(6)


def test_skipped_steps_count_towards_duration():
    (row,) = measure_rows(build_trajectory(T, T**3, clock=False).gather_every(2), rate=20)
    assert (row["jerk_mean"], row["duration_s"]) == pytest.approx((6, 2.1))


def test_real_uneven_log_has_duration_of_its_clock(samples):
    measurement = measure(samples / "so100_log")
    assert measurement.table["duration_s"][1] == pytest.approx(28.0, abs=0.05)
    assert not any(rate["even"] for rate in measurement.method["rates"])
    assert find_diagnostic(measurement, "resampled").values["analysis_rate_hz"] == 10


def test_uneven_log_is_resampled_and_gaps_are_dropped():
    t = np.cumsum(np.random.default_rng(1).uniform(0.02, 0.05, 200))
    t[100:] += 0.6
    x = np.sin(3 * t)
    grid = np.arange(t[0], t[-1], 0.1)
    points = CubicSpline(t, x)(grid)
    is_in_gap = (grid > t[99]) & (grid < t[100])
    jerk = np.abs(np.diff(points, 3))[np.convolve(is_in_gap, np.ones(4), "valid") == 0] * 1000
    (row,) = measure_rows(build_trajectory(t, x))
    assert row["jerk_mean"] == pytest.approx(jerk.mean())
    assert row["jerk_p95"] == pytest.approx(np.quantile(jerk, 0.95))
    assert row["path_length"] == pytest.approx(np.abs(np.diff(points)).sum())
    assert row["duration_s"] == pytest.approx(t[-1] - t[0])


def test_fast_noisy_log_is_resampled():
    t = np.arange(1000) / 500
    x = t**3 + np.random.default_rng(0).normal(0, 1e-5, 1000)
    assert measure_rows(build_trajectory(t, x))[0]["jerk_mean"] == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize("is_slow_first", [False, True])
def test_episodes_share_slowest_rate(is_slow_first):
    fast = build_trajectory(T, np.sin(9 * T), policy="a")
    slow = build_trajectory(T[::2], np.sin(9 * T[::2]), policy="b").drop("step")
    frames = [slow, fast] if is_slow_first else [fast, slow]
    measurement = measure(*frames)
    a, b = measurement.table.select("jerk_mean", "duration_s").rows()
    assert a == pytest.approx(b)
    assert find_diagnostic(measurement, "resampled").values["analysis_rate_hz"] == 10
    with raises_input_error("upsampling"):
        measure(*frames, analysis_rate=20)


def test_equal_step_counts_give_equal_durations():
    frames = [build_trajectory((T + 7.3 * i).astype("f4"), T, episode=i) for i in range(9)]
    assert {row["duration_s"] for row in measure_rows(pl.concat(frames))} == {2.0}


def test_initial_row_does_not_change_metrics():
    x = np.sin(9 * T)
    with_row = build_trajectory(T, x, clock=False, policy="a", initial_row=True)
    without_row = build_trajectory(T[1:], x[1:], clock=False, policy="b", initial_row=False)
    a, b = measure_rows(with_row, without_row, rate=20)
    assert a == b


def test_rate_and_unit_options_apply_to_sources_that_lack_them():
    stated = build_trajectory(T, T, clock=False, policy="a", rate_hz=10)
    stated = stated.rename({axis: f"{axis} (m)" for axis in "xyz"})
    unstated = build_trajectory(T, 1000 * T, clock=False, policy="b")
    table = measure(stated, unstated, rate=20, units={"ee": "mm"}).table
    assert table.select("duration_s", "path_length").rows() == [
        pytest.approx((4.1, 2)),
        pytest.approx((2.05, 2)),
    ]
    result = robotally.motion(stated, rate=20)
    assert result["episodes"]["duration_s"].item() == 2.05
    assert any("replaces the stated 10 Hz" in note for note in result.notes)


@given(st.lists(st.lists(st.floats(0.02, 0.4), max_size=9), min_size=1, max_size=5))
def test_resampling_matches_scipy_spline(periods):
    clocks = [np.cumsum([5, *episode_periods]) for episode_periods in periods]
    t = np.concatenate(clocks)
    segments = Segments(np.cumsum([0, *map(len, clocks)]))
    signals, grid, _ = resample_signals(t, {"ee": np.array([np.sin(7 * t), t])}, segments, 10)
    for clock, points in zip(clocks, np.split(signals["ee"][0], grid.offsets[1:-1]), strict=True):
        times = 5 + np.arange(len(points)) / 10
        expected = CubicSpline(clock, np.sin(7 * clock))(times) if len(clock) > 1 else np.sin([35])
        assert points == pytest.approx(expected, abs=1e-4)
        assert -1e-3 < clock[-1] - times[-1] < 0.1
