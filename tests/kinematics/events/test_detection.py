import numpy as np
import polars as pl
import pytest
from support.diagnostics import raises_input_error
from support.grasps import Gripper, compute_f1, simulate_episode, simulate_study

from robotally import Recorder, read
from robotally.kinematics.events.detection import detect_events
from robotally.kinematics.events.detector import EVENT_KINDS
from robotally.kinematics.events.single import detect_episode_events

SCRIPTS = ["place"] * 5 + ["miss place", "slip place", "hover stall place", "miss miss", "misplace"]
LIBERO_OPTIONS = {
    "rate": 20,
    "map": {"policy": "policy_type", "ee": "state[0:3]", "fingers": "state[6:8]"},
}


def list_events(source, **options):
    episodes = read(source, **options)
    events = detect_events(episodes).events
    return episodes.table.select("policy", "task", "condition", "episode")[events["row"]].hstack(
        events
    )


def assert_events_match(events, truth):
    assert {kind: compute_f1(events, truth, kind, 0.45) for kind in EVENT_KINDS} == dict.fromkeys(
        EVENT_KINDS, 1
    )


@pytest.mark.parametrize(
    ("gripper", "rate"),
    [
        pytest.param(Gripper(), 20, id="opening"),
        pytest.param(Gripper(held=0.005, empty=0.001), 20, id="thin object"),
        pytest.param(Gripper(0.092, 0.05, 0.012, wander=0.002), 15, id="wandering empty level"),
        pytest.param(Gripper(3, 140, 228, noise=1), 100, id="noisy closure"),
        pytest.param(Gripper(1, 0.3, -1), 7, id="slow log"),
    ],
)
def test_events_match_script(gripper, rate):
    steps, truth = simulate_study(SCRIPTS, gripper=gripper, rate=rate)
    assert_events_match(list_events(steps), truth)


def test_lowest_level_is_held_if_gripper_is_never_empty():
    steps, _ = simulate_study(["place"] * 4 + ["misplace"], gripper=Gripper(held=0.006))
    counts = detect_events(read(steps)).episodes
    assert counts.select("picks", "missed_grasps").rows() == [(1, 0)] * 5


def test_policies_with_different_grippers_are_calibrated_separately():
    first, truth = simulate_study(SCRIPTS)
    second, _ = simulate_study(SCRIPTS, labels={"policy": "q"}, gripper=Gripper(0.14, 0.1, 0.04))
    events = list_events(pl.concat([first, second]))
    for policy in ("p", "q"):
        assert_events_match(events.filter(policy=policy), truth)


def test_task_without_visible_object_does_not_affect_other_tasks():
    picking, truth = simulate_study(SCRIPTS, labels={"task": "pick"})
    pushing, _ = simulate_study(["miss"] * 12, labels={"task": "push", "success": True})
    events = list_events(pl.concat([picking, pushing]))
    assert set(events["task"]) == {"pick"}
    assert_events_match(events, truth)


def test_signals_with_separate_clocks_are_merged(tmp_path):
    steps, truth = simulate_study(SCRIPTS, rate=30)
    with Recorder(tmp_path, policy="p") as recorder:
        for (name,), rows in steps.group_by("episode", maintain_order=True):
            episode = recorder.episode(name)
            for index, (t, *ee, opening) in enumerate(rows.select("^(t|ee_.|gripper)$").rows()):
                episode.step(ee=ee, gripper=opening if index % 3 == 2 else None, t=1000 + t)
            episode.finish(rows["success"][0])
    assert_events_match(list_events(tmp_path), truth)


def test_command_excludes_fingers_that_a_contact_closes():
    steps, _ = simulate_study(["place"] * 6 + ["hover hover"])
    is_pushed = (pl.col("episode") == "6") & pl.col("t").is_between(0.5, 1.5)
    steps = steps.with_columns(
        action=pl.concat_list(0.0, (pl.col("gripper") < 0.075) * 2.0 - 1),
        gripper=pl.when(is_pushed).then(0.04).otherwise("gripper"),
    )
    assert list_events(steps.drop("action")).filter(episode="6").height > 0
    assert list_events(steps).filter(episode="6").is_empty()
    assert list_events(steps).filter(kind="pick").height == 6


@pytest.mark.parametrize(
    ("gripper", "reason"),
    [
        ((pl.col("gripper") > 0.06) * 1.0, "gripper_is_command"),
        (pl.lit(0.08), "gripper_constant"),
        (
            pl.when(pl.col("gripper") < 0.036).then(pl.col("t") * 1e-4).otherwise("gripper"),
            "object_not_visible",
        ),
        (None, "no_gripper"),
    ],
)
def test_undetectable_counts_are_null_with_reason(gripper, reason):
    steps, _ = simulate_study(SCRIPTS)
    steps = steps.drop("gripper") if gripper is None else steps.with_columns(gripper=gripper)
    counts = detect_events(read(steps)).episodes
    assert set(counts["grasp_problem"]) == {reason}
    assert counts.select("picks", "missed_grasps", "slips", "placements").count().row(0) == (0,) * 4
    assert counts["stalls"].sum() == 1


def test_hand_in_undeclared_millimetres_gives_no_stalls():
    steps = simulate_study(SCRIPTS)[0].with_columns(pl.col("^ee_.$") * 1000)
    assert set(detect_events(read(steps)).episodes["hand_problem"]) == {"no_hand"}
    assert detect_events(read(steps, units={"ee": "mm"})).episodes["stalls"].sum() == 1


def test_missing_gripper_sample_is_rejected():
    steps, _ = simulate_study(SCRIPTS)
    steps[30, "gripper"] = np.inf
    with raises_input_error("non_finite_signal"):
        detect_events(read(steps))


@pytest.mark.parametrize("seed", range(6))
def test_phases_add_up_on_random_signals(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 120, 12)
    columns = {
        name: rng.normal(0, 0.01, lengths.sum()).cumsum() for name in ("ee_x", "ee_y", "ee_z")
    }
    steps = pl.DataFrame(columns).with_columns(
        episode=np.repeat(np.arange(10, 22), lengths),
        t=np.concatenate([np.arange(length) / 20 for length in lengths]),
        gripper=np.repeat(rng.random(lengths.sum()), rng.integers(1, 30, lengths.sum()))[
            : lengths.sum()
        ],
    )
    detection = detect_events(read(steps))
    durations = detection.phase_totals[:, 0].sum(axis=(1, 2))
    np.testing.assert_allclose(durations, (lengths - 1) / 20)
    assert (detection.events["time_s"] <= durations[detection.events["row"]] + 1e-9).all()


def test_single_episode_uses_callers_clock():
    steps, truth = simulate_episode(np.random.default_rng(0), "miss slip place", rate=50)
    ee = np.column_stack([steps["ee_x"], steps["ee_y"], steps["ee_z"]])
    result = detect_episode_events(steps["t"] + 100, steps["gripper"], ee)
    assert [event.kind for event in result.events] == [kind for _, kind in truth]
    expected_times = [100 + time for time, _ in truth]
    assert [event.time_s for event in result.events] == pytest.approx(expected_times, abs=0.3)
    names = ["approach", "recovery", "carry", "recovery", "carry", "release"]
    assert [phase.name for phase in result.phases] == names


@pytest.mark.parametrize(
    ("name", "minimums"),
    [
        ("bin_picking", {"pick": 0.95, "missed_grasp": 0.9, "slip": 0.9, "place": 0.95}),
        ("libero_replay", {"pick": 0.95, "missed_grasp": 0.9}),
    ],
)
def test_f1_against_simulator_contacts(samples, name, minimums):
    steps = pl.read_parquet(samples / "grasp_events" / f"{name}.parquet")
    truth = pl.read_csv(samples / "grasp_events" / f"{name}_true_events.csv")
    for variant in (steps, steps.drop("action")):
        events = list_events(variant)
        for kind, minimum in minimums.items():
            assert compute_f1(events, truth, kind) >= minimum, kind


def test_real_rollouts_have_a_pick_in_every_success(samples):
    episodes = read(samples / "libero_vla" / "rollouts", **LIBERO_OPTIONS)
    counts = detect_events(episodes).episodes.hstack(episodes.table.select("policy", "outcome"))
    successes = counts.filter(outcome="success")
    assert successes["picks"].min() == 1
    assert successes.filter(policy="openvla").select(pl.sum("missed_grasps", "slips")).row(0) == (
        0,
        0,
    )
    failures = counts.filter(pl.col("outcome") != "success", policy="openvla")
    assert (failures["missed_grasps"] + failures["slips"] > 0).sum() >= 9
