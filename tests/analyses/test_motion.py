import numpy as np
import polars as pl
import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.kinematics import LIBERO_OPTIONS, T
from support.simulate import build_step_study, build_trajectory

import robotally


def test_means_of_real_rollouts_match_reference_values(samples):
    result = robotally.motion(samples / "libero_vla" / "rollouts", **LIBERO_OPTIONS)
    names = ["successes", "duration_s", "jerk_mean", "jerk_p95", "path_length", "gripper_travel"]
    assert result["summary"].select(names).rows() == [
        pytest.approx((84, 5.4345, 10.9843, 25.1477, 0.94716, 0.11415), rel=5e-5),
        pytest.approx((99, 5.0015, 3.7902, 9.2916, 0.96001, 0.11832), rel=5e-5),
    ]
    assert result.findings[0].endswith("openvla's mean jerk is 2.9 times vla_jepa's.")


def test_unrecorded_metric_is_named_in_text():
    assert "not recorded" in repr(robotally.motion(build_trajectory(T, T**3), metrics="published"))


def test_extra_columns_are_kept():
    result = robotally.motion(build_trajectory(T, T, camera="left", operator="kim"), by="camera")
    assert result["episodes"].select("camera", "operator").rows() == [("left", "kim")]


def test_custom_metric_matches_built_in_metric():
    def compute_length(trajectory):
        return np.linalg.norm(np.diff(trajectory.ee, axis=0), axis=1).sum()

    custom = {"length": compute_length, "is_first_task": lambda t: t.task == "task 0" or None}
    result = robotally.motion(build_step_study(0, episodes=4), metrics=["path_length", custom])
    for table in (result["episodes"], result["summary"]):
        assert table["length"].to_list() == pytest.approx(table["path_length"].to_list())
    assert result["episodes"]["is_first_task"].to_list() == [1] * 4 + [None] * 8
    assert "jerk_mean" not in result["episodes"] and "length" in repr(result)


@pytest.mark.parametrize(
    ("metrics", "code"),
    [
        ({"jerk_mean": len}, "invalid_custom_metric"),
        ({"policy": len}, "invalid_custom_metric"),
        ({"height": 3}, "invalid_custom_metric"),
        ([len], "invalid_custom_metric"),
        ({"height": lambda trajectory: trajectory.ee[:, 2]}, "invalid_custom_metric_value"),
        ({"height": lambda trajectory: "3"}, "invalid_custom_metric_value"),
    ],
)
def test_invalid_custom_metric_is_refused(metrics, code):
    with raises_input_error(code):
        robotally.motion(build_trajectory(T, T), metrics=metrics)


def test_exception_in_custom_metric_names_episode():
    with pytest.raises(TypeError, match="'height', on episode '7'"):
        robotally.motion(
            build_trajectory(T, T, episode=7), metrics={"height": lambda t: t.joints[0]}
        )


def write_pick_and_place(directory, policy, row_count, is_closure=False):
    """The gripper closes over rows 10-15, and opens over rows 40-45."""
    rows = np.arange(row_count)
    opening = np.interp(rows, [10, 15, 40, 45], [0.08, 0.02, 0.02, 0.08])
    gripper = 0.08 - opening if is_closure else opening
    pl.concat(
        build_trajectory(rows / 20, rows / 100, gripper=gripper, policy=policy, episode=episode)
        for episode in range(4)
    ).write_parquet(directory / f"{policy}.parquet")


@pytest.mark.parametrize("is_closure", [False, True])
def test_ends_are_aligned_if_policies_end_differently(tmp_path, is_closure):
    write_pick_and_place(tmp_path, "demo", 60, is_closure)
    write_pick_and_place(tmp_path, "rollout", 41, is_closure)
    names = ["duration_s", "path_length", "gripper_travel"]
    for metrics in (names, names[:1]):
        result = robotally.motion(tmp_path, metrics=metrics)
        expected = pytest.approx((2, 0.4, 0.06)[: len(metrics)])
        assert result["summary"].select(metrics).rows() == [expected] * 2
        shares = find_diagnostic(result, "ends_aligned").values["share_by_policy"]
        assert shares == {"demo": 1, "rollout": 0}
    whole = robotally.motion(tmp_path, align_ends=False)["summary"]
    assert whole.select(names).row(0) == pytest.approx((2.95, 0.59, 0.12))


def test_ends_are_not_aligned_if_policies_end_alike(tmp_path):
    write_pick_and_place(tmp_path, "a", 60)
    write_pick_and_place(tmp_path, "b", 50)
    assert "ends_aligned" not in get_codes(robotally.motion(tmp_path))
    assert robotally.motion(tmp_path, align_ends=True)["summary"][
        "duration_s"
    ].to_list() == pytest.approx([2, 2])


def test_real_rollouts_have_more_gripper_travel_than_aligned_demonstrations(samples):
    episodes = robotally.read(samples / "libero_vla", **LIBERO_OPTIONS)
    for align_ends, expected in [(False, 0.78), (None, 1.2)]:
        ratios = robotally.motion(episodes, reference="hdf5", align_ends=align_ends)["reference"]
        ratio = ratios.filter(policy="vla_jepa", metric="gripper_travel")["ratio"].item()
        assert ratio == pytest.approx(expected, abs=0.05)


def test_reference_gives_task_ratios_and_path_distances():
    def build_episode(policy, task, index, offset, pace):
        frame = build_trajectory(T * pace, T * task, policy=policy, task=task, episode=index)
        return frame.with_columns(y=pl.lit(offset))

    demonstrations = [("demo", task, i, 0.01 * i, 1) for task in (1, 2) for i in range(3)]
    rollouts = [("slow", task, i, 0.05, 2**task) for task in (1, 2) for i in range(2)]
    steps = pl.concat(build_episode(*row) for row in demonstrations + rollouts)
    result = robotally.motion(steps, reference="DEMO", metrics="duration_s")
    assert result["reference_tasks"].select("task", "ratio").rows() == [
        ("1", pytest.approx(2)),
        ("2", pytest.approx(4)),
    ]
    assert result["reference"]["ratio"].item() == pytest.approx(8**0.5)
    assert result["episodes"]["reference_distance"].to_list() == pytest.approx([1] * 6 + [3] * 4)
    assert result["reference_distances"].select("policy", "distance").rows() == [
        ("slow", pytest.approx(3))
    ]
    with raises_input_error("no_reference_tasks"):
        robotally.motion(steps.with_columns(suite="policy"), reference="demo")
