"""inspect-robots logs."""

import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.write_harness import write_inspect_log

from robotally.core.errors import InputError
from robotally.kinematics.measure import fill_durations
from robotally.readers.pipeline import read

LOG_NAME = "lift_0123abcd.json"


def read_outcomes(directory, scene, **options):
    return (
        read(write_inspect_log(directory / LOG_NAME, [scene]), **options).table["outcome"].to_list()
    )


def test_zero_score_in_finished_run_is_failure(tmp_path):
    scene = {
        "epochs": [{"success_at_end": score} for score in (0.0, 0.0, 1.0, None)],
        "termination_reasons": ["dropped", "max_steps", "success", None],
    }
    assert read_outcomes(tmp_path, scene) == ["failure", "timeout", "success", "unlabelled"]


def test_missing_verdict_is_unlabelled_and_partial_is_failure(tmp_path):
    scene = {
        "epochs": [{"operator": score, "success_at_end": 0.0} for score in (1.0, 0.0, 0.0, 0.0)],
        "operator_judgements": ["y", "n", "partial", None],
    }
    assert read_outcomes(tmp_path, scene) == ["success", "failure", "failure", "unlabelled"]


def test_simulator_score_is_used_without_verdicts(tmp_path):
    scene = {"epochs": [{"operator": 0.0, "success_at_end": 1.0}], "operator_judgements": [None]}
    assert read_outcomes(tmp_path, scene) == ["success"]


@pytest.mark.parametrize(
    ("status", "error", "last"),
    [
        ("error", "PolicyError: no reply", "error"),
        ("error", "SafetyAbort: out of bounds", "safety_stop"),
        ("cancelled", "interrupted", "unlabelled"),
    ],
)
def test_unscored_trials_are_kept(status, error, last, tmp_path):
    scene = {"epochs": [{"success_at_end": 1.0}, {}, {}], "status": status, "error": error}
    assert read_outcomes(tmp_path, scene) == ["success", "error", last]


def test_unknown_scorer_is_not_success(tmp_path):
    scene = {"epochs": [{"stacked": 1.0, "progress": 0.5}, {}]}
    assert read_outcomes(tmp_path, scene) == ["unlabelled", "error"]
    assert find_diagnostic(read(tmp_path), "unknown_success_scorer").values["scorers"] == [
        "progress",
        "stacked",
    ]
    for field in ("outcome", "success"):
        assert read_outcomes(tmp_path, scene, map={field: "stacked"}) == ["success", "error"]
    with raises_input_error("non_binary_success") as error:
        read(tmp_path, map={"outcome": "progress"})
    assert error.value.values == {"scorer": "progress", "value": 0.5}


@pytest.mark.parametrize(("simulated", "seconds"), [(True, 0.2), (False, None)])
def test_action_count_gives_duration_only_in_simulation(simulated, seconds, tmp_path):
    actions = tmp_path / "actions/run/s0-e0.jsonl"
    actions.parent.mkdir(parents=True)
    actions.write_text('{"kind": "header", "run_id": "run"}\n' + '{"t": 0, "action": [1]}\n' * 2)
    scene = {
        "epochs": [{"success_at_end": 1.0}],
        "trial_metadata": [{"actions": "actions/run/s0-e0.jsonl"}],
    }
    info = {"control_hz": 10.0, "is_simulated": simulated}
    write_inspect_log(tmp_path / LOG_NAME, [scene], embodiment_info=info)
    table = fill_durations(read(tmp_path)).table
    assert table.select("steps", "duration_s").rows() == [(2, seconds)]
    actions.write_text(actions.read_text()[:-5])
    with pytest.raises(InputError, match=r"s0-e0\.jsonl"):
        read(tmp_path)


def test_checkpoints_are_policies_and_instructions_are_adhoc_tasks(tmp_path):
    scene = {"epochs": [{"success_at_end": 1.0}], "instruction": "fold"}
    for hour, checkpoint in enumerate(["a", "a", "b"]):
        spec = {"policy_checkpoint": checkpoint, "created": f"2026-03-01T0{hour}:00:00+00:00"}
        write_inspect_log(tmp_path / f"adhoc_{9 - hour:08}.json", [scene], task="adhoc", **spec)
    table = read(tmp_path).table.sort("order")
    assert table["policy"].to_list() == [f"scripted (checkpoint={c})" for c in "aab"]
    assert table.select("task", "start").unique().rows() == [("fold", None)]


def test_live_and_empty_logs_are_reported_and_not_counted(tmp_path):
    scene = {"epochs": [{"success_at_end": 1.0}]}
    write_inspect_log(tmp_path / LOG_NAME, [scene])
    live = write_inspect_log(tmp_path / "lift_00000001.live.json", [scene] * 2, status="started")
    empty = write_inspect_log(tmp_path / "lift_00000002.json", [], status="error")
    episodes = read(tmp_path)
    assert len(episodes) == 1
    for path, code in [(live, "run_in_progress"), (empty, "empty_run")]:
        assert find_diagnostic(episodes, code).file == path
        with pytest.raises(InputError, match=path.name):
            read(path)


def test_newer_version_raises(tmp_path):
    with raises_input_error("unsupported_version"):
        read(write_inspect_log(tmp_path / LOG_NAME, [], version=2))


@pytest.mark.parametrize("size", [0, 10, 200, -1])
def test_truncated_log_raises(size, tmp_path):
    path = write_inspect_log(tmp_path / LOG_NAME, [{"epochs": [{"success_at_end": 1.0}]}])
    path.write_bytes(path.read_bytes()[:size])
    with raises_input_error("invalid_json") as error:
        read(tmp_path)
    assert error.value.file == path


def test_real_logs(samples):
    table = fill_durations(read(samples / "inspect_robots")).table
    assert sorted(table.group_by("task", "outcome").len().rows()) == [
        ("mock-ok", "success", 6),
        ("mock-too-short", "timeout", 6),
        ("place the fork on the plate", "error", 1),
    ]
    assert table.filter(task="mock-ok")["duration_s"].mean() == pytest.approx(0.9)


@pytest.mark.parametrize(("capabilities", "start_count"), [(["seedable"], 6), (["resettable"], 1)])
def test_seeded_epochs_are_distinct_starts(capabilities, start_count, tmp_path):
    scene = {"epochs": [{"success_at_end": 1.0}] * 3}
    for hour, (policy, seed) in enumerate([("a", 0), ("a", 1), ("b", 0), ("b", 1)]):
        write_inspect_log(
            tmp_path / f"lift_{hour:08}.json",
            [scene],
            policy=policy,
            seed=seed,
            created=f"2026-03-01T0{hour}:00:00+00:00",
            embodiment_info={"capabilities": capabilities},
        )
    policies_by_start = read(tmp_path).table.group_by("start").agg("policy")["policy"]
    assert policies_by_start.list.n_unique().to_list() == [2] * start_count
