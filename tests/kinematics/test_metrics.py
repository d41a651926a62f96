import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.kinematics import T, measure, measure_rows
from support.plain_robustness import compute_episode_metrics
from support.simulate import build_step_study, build_trajectory

import robotally
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics import jobs
from robotally.kinematics.measure import measure_episodes
from robotally.kinematics.metrics import METRICS, PUBLISHED_METRICS, resolve_metrics
from robotally.kinematics.sparc import compute_spectral_arc_length
from robotally.kinematics.spec import MetricSpec, ReducerOutput, SourceReducer


def test_cubic_has_jerk_of_six():
    (row,) = measure_rows(build_trajectory(T, T**3))
    assert [row[n] for n in ("jerk_mean", "jerk_p95", "path_length")] == pytest.approx([6, 6, 8])
    assert row["duration_s"] == 2


def test_metrics_match_plain_numpy():
    steps = build_step_study(0, episodes=5)
    for row in measure(steps).table.to_dicts():
        expected = compute_episode_metrics(
            steps.filter(task=row["task"], episode=int(row["episode"]))
        )
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_metric_of_unrecorded_signal_is_null():
    measurement = measure(build_trajectory(T, T**3, gripper=0.04), metrics=PUBLISHED_METRICS)
    missing = ["joint_jerk_mean", "joint_path_length"]
    assert [name for name in PUBLISHED_METRICS if measurement.table[name].null_count()] == missing
    assert find_diagnostic(measurement, "signal_not_recorded").values["metrics"] == missing
    assert find_diagnostic(measurement, "constant_signal").values["metric"] == "gripper_travel"


@pytest.mark.parametrize("row_count", [1, 2, 3])
def test_short_episode_has_no_jerk_and_does_not_affect_neighbours(row_count):
    frames = [
        build_trajectory(T[:n], T[:n] ** 3 + 9 * i, episode=i)
        for i, n in enumerate([9, row_count, 9])
    ]
    rows = measure_rows(pl.concat(frames))
    assert [row["jerk_p95"] for row in rows] == [pytest.approx(6), None, pytest.approx(6)]
    assert rows[1]["jerk_mean"] is rows[1]["ldlj"] is None


def test_held_samples_and_noise_have_diagnostics():
    assert "held_samples" in get_codes(measure(build_trajectory(T, np.repeat(T[::3], 3)[:41])))
    noise = np.random.default_rng(0).normal(0, 1e-3, 400)
    assert "jerk_at_noise_floor" in get_codes(measure(build_trajectory(np.arange(400) / 20, noise)))
    assert "jerk_at_noise_floor" not in get_codes(measure(build_trajectory(T, np.sin(T))))


def test_smoothness_metrics_match_definitions():
    t = np.arange(61) / 20
    x = np.sin(t) + 0.05 * np.sin(7 * t)
    speed, jerk = np.abs(np.diff(x)) * 20, np.diff(x, 3) * 20**3
    (row,) = measure_rows(build_trajectory(t, x))
    assert row["sparc"] == pytest.approx(compute_reference_sparc(speed, 20))
    assert row["ldlj"] == pytest.approx(-np.log(3**3 / speed.max() ** 2 * (jerk**2).sum() / 20))
    assert row["idle_share"] == np.mean(speed < 0.005)
    (slower_row,) = measure_rows(build_trajectory(2 * t, x))
    assert slower_row["ldlj"] == pytest.approx(row["ldlj"])


def compute_reference_sparc(speed, rate):
    size = 16 * 2 ** int(np.ceil(np.log2(len(speed))))
    spectrum = np.abs(np.fft.rfft(speed, size))[np.fft.rfftfreq(size, 1 / rate) <= 10 + 1e-9]
    spectrum /= spectrum.max()
    spectrum = spectrum[: np.flatnonzero(spectrum >= 0.05)[-1] + 1]
    return -np.hypot(1 / (len(spectrum) - 1), np.diff(spectrum)).sum()


@given(st.lists(st.tuples(st.integers(4, 300), st.sampled_from([5, 20, 33, 100])), min_size=1))
def test_sparc_matches_one_padded_transform(shapes):
    rng = np.random.default_rng(0)
    step_counts, rates = np.transpose(shapes)
    speeds = [rng.random(count) ** rng.integers(1, 30) for count in step_counts]
    concatenated = np.concatenate([[*speed, 0] for speed in speeds])
    segments = Segments.from_row_counts(step_counts + 1)
    actual = compute_spectral_arc_length(concatenated, segments, rates * 1.0)
    assert actual == pytest.approx(
        list(map(compute_reference_sparc, speeds, rates, strict=True)), rel=1e-9
    )


@given(st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=70), min_size=1), st.data())
def test_segment_quantiles_match_numpy(lists, data):
    counts = np.array([data.draw(st.integers(1, len(values))) for values in lists])
    segments = Segments.from_row_counts(np.array(list(map(len, lists))))
    actual = segments.compute_quantiles(np.concatenate(lists) * 1.0, counts, 0.95)
    expected = [np.quantile(sorted(v)[-n:], 0.95) for v, n in zip(lists, counts, strict=True)]
    assert actual == pytest.approx(expected)


def test_metrics_do_not_depend_on_block_size(monkeypatch):
    steps = build_step_study(0, episodes=5)
    expected = measure_rows(steps)
    monkeypatch.setattr(jobs, "_BLOCK_ROWS", 100)
    assert measure_rows(steps) == expected


def test_metrics_are_within_declared_bounds():
    table = measure(build_step_study(0, episodes=3)).table
    for name, spec in METRICS.items():
        assert table[name].is_between(*spec.bounds).all(), name


def test_spec_with_block_function_is_measured():
    def compute_max_step(block):
        return np.maximum.reduceat(block.get_step_lengths("ee"), block.segments.first_rows)

    spec = MetricSpec("max_step", "Longest step", "m", ("ee",), compute_max_step)
    (row,) = measure_rows(build_trajectory(T, T**2), metrics=[spec])
    assert row == {"max_step": pytest.approx(2**2 - 1.95**2)}


def test_reducer_is_calibrated_on_whole_source_before_first_block():
    class RelativeReach(SourceReducer):
        calibration_signals = ("ee",)
        max_x = 0

        def calibrate_thresholds(self, signals, segments):
            self.max_x = max(self.max_x, signals["ee"][0].max())

        def reduce_block(self, block):
            return block.signals["ee"][0][block.segments.last_rows] / self.max_x

        def finalize(self, states):
            rows, values = map(np.concatenate, zip(*states, strict=True))
            return ReducerOutput(rows, {"reach": values})

    steps = pl.concat(build_trajectory(T, T * (i + 1), episode=i) for i in range(4))
    spec = MetricSpec("reach", "Reach", "", ("ee",), RelativeReach)
    rows = measure_rows(steps, metrics=[spec], where={"episode": [0, 1]})
    assert [row["reach"] for row in rows] == [0.25, 0.5]


def test_cached_measurement_is_reused_only_at_same_rate():
    fast = build_step_study(1, effects={"noise": 2}, tasks=1)
    slow = build_trajectory(T[::2], T[::2], success=False, task="task 0", episode=99).drop("step")
    for frames in ([fast], [fast, slow]):
        episodes = robotally.read(*frames)
        measure_episodes(episodes, METRICS)
        expected = robotally.robustness(*frames)["shifts"]
        assert robotally.robustness(episodes)["shifts"].equals(expected)


def test_resolve_metrics_expands_groups_in_registry_order():
    specs = resolve_metrics(["SPARC, published"], ())
    assert [spec.name for spec in specs] == [*PUBLISHED_METRICS, "sparc"]
    with raises_input_error("unknown_metric"):
        resolve_metrics("jerk", ())
