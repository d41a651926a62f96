"""Nested JSON, one JSON file for each episode, and BEHAVIOR."""

import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.write_results import count_successes, write_json

from robotally.readers.pipeline import read


def build_episodes(*flags):
    return [{"episode": index, "success": flag} for index, flag in enumerate(flags)]


LIFT, WIPE = build_episodes(True, True, False), build_episodes(False, True)
TASK_LIST = [{"task": "lift", "episodes": LIFT}, {"task": "wipe", "episodes": WIPE}]


@pytest.mark.parametrize(
    "document",
    [
        TASK_LIST,
        {"per_task": TASK_LIST, "overall": {"successes": 3, "episodes": 5}},
        {"success": True, "metrics": {"per_task": TASK_LIST}},
        {"tasks": {"lift": LIFT, "wipe": WIPE}, "failed_episodes": [LIFT[2], WIPE[0]]},
        {"per_task": {"lift": {"episodes": LIFT, "best": LIFT[0]}, "wipe": {"episodes": WIPE}}},
        {"per_task": {"lift": {"successes": [1, 1, 0]}, "wipe": {"successes": [0, 1]}}},
        {"per_task": {"lift": {"successes": 2, "n": 3}, "wipe": {"successes": 1, "n": 2}}},
        {"tasks": {"lift": {"success": 2, "total": 3}, "wipe": {"success": 1, "total": 2}}},
        {
            "results": [
                {"task": t, "all_successes": f}
                for t, f in [("lift", [1, 1, 0]), ("wipe", [0.0, 1.0])]
            ]
        },
        {"tasks": {"lift": {"success_rate": 2 / 3, "n": 3}, "wipe": {"success_rate": 0.5, "n": 2}}},
        {"per_task": TASK_LIST, "episodes": LIFT + WIPE},
    ],
)
def test_layouts_give_the_same_counts(document, tmp_path):
    episodes = read(write_json(tmp_path / "act/results.json", document))
    assert count_successes(episodes, "policy", "task") == {
        ("act", "lift"): (2, 3),
        ("act", "wipe"): (1, 2),
    }


@pytest.mark.parametrize(
    "document",
    [
        {"base": LIFT, "ours": WIPE},
        {"base": {"episodes": LIFT}, "ours": {"episodes": WIPE}},
        {"runs": [{"name": "base", "episodes": LIFT}, {"name": "ours", "episodes": WIPE}]},
        [
            {"config": {"model": "base"}, "episodes": LIFT},
            {"config": {"model": "ours"}, "episodes": WIPE},
        ],
    ],
)
def test_groups_of_unknown_meaning_are_not_pooled(document, tmp_path):
    episodes = read(write_json(tmp_path / "results.json", document))
    assert count_successes(episodes) == {"base": (2, 3), "ours": (1, 2)}


def test_groups_can_be_mapped_to_tasks(tmp_path):
    path = write_json(tmp_path / "act/results.json", {"lift": LIFT, "wipe": WIPE})
    assert find_diagnostic(read(path), "policies_from_keys").values == {"groups": ["lift", "wipe"]}
    assert count_successes(read(path, map={"task": "group"}), "policy", "task") == {
        ("act", "lift"): (2, 3),
        ("act", "wipe"): (1, 2),
    }


def test_step_flags_are_not_episodes(tmp_path):
    steps = [{"success": False}] * 9 + [{"success": True}]
    document = {"metrics": {"episodes": [{"success": True, "steps": steps}, {"success": False}]}}
    assert count_successes(read(write_json(tmp_path / "act/r.json", document))) == {"act": (1, 2)}


def test_episode_without_outcome_is_kept(tmp_path):
    document = {"metrics": {"episodes": [*WIPE, {"episode": 2, "error": "CUDA out of memory"}]}}
    table = read(write_json(tmp_path / "results.json", document)).table
    assert table["outcome"].to_list() == ["failure", "success", "error"]


def test_keyed_episode_without_outcome_is_kept(tmp_path):
    document = {"ep_0": {"success": True}, "ep_1": {"seed": 1}}
    table = read(write_json(tmp_path / "results.json", document)).table
    assert table["outcome"].to_list() == ["success", "unlabelled"]


def test_counts_of_stages_are_not_policies(tmp_path):
    document = {"success": {"successes": 1, "trials": 5}, "grasp": {"successes": 4, "trials": 5}}
    assert count_successes(read(write_json(tmp_path / "act/a.json", document))) == {"act": (1, 5)}


def test_task_with_invalid_counts_is_not_dropped(tmp_path):
    tasks = {"lift": {"success_rate": 0.0, "n": 4}, "wipe": {"success_rate": 75.0, "n": 4}}
    with raises_input_error("invalid_counts"):
        read(write_json(tmp_path / "results.json", {"tasks": tasks}))


def test_containers_with_different_episodes_raise(tmp_path):
    with raises_input_error("ambiguous_containers"):
        read(write_json(tmp_path / "results.json", {"episodes": LIFT, "rollouts": WIPE}))


@pytest.mark.parametrize(
    "template",
    ["{}/ep_{}.json", "{}/episode_{}/result.json", "{}/json/lift_{}.json", "{}_ep{}.json"],
)
def test_episode_files_are_grouped_by_run(template, tmp_path):
    for policy, flags in [("pi0", [True, False, False]), ("pi05", [True, True])]:
        for index, flag in enumerate(flags):
            write_json(tmp_path / template.format(policy, index), {"success": flag})
    write_json(tmp_path / "status.json", {"success": True})
    assert count_successes(read(tmp_path)) == {"pi0": (1, 3), "pi05": (2, 2)}


def test_truncated_episode_file_raises(tmp_path):
    paths = [write_json(tmp_path / f"ep_{index}.json", {"success": True}) for index in range(3)]
    paths[1].write_text('{"succ')
    with raises_input_error("invalid_json") as error:
        read(tmp_path)
    assert error.value.file == paths[1]


def test_behavior_without_ids_uses_the_file_name_and_the_score(tmp_path):
    for instance, score in [(301, 1.0), (302, 0.25)]:
        time = {"simulator_steps": 60, "simulator_time": 2.0}
        document = {"q_score": {"final": score}, "time": time, "distance": float("inf")}
        write_json(tmp_path / f"pi0/json/turn_on_radio_{instance}_0.json", document)
    table = read(tmp_path).table.cast({"score": float})
    assert table.select("policy", "task", "start", "outcome", "score", "duration_s").rows() == [
        ("pi0", "turn_on_radio", "301", "success", 1.0, 2.0),
        ("pi0", "turn_on_radio", "302", "failure", 0.25, 2.0),
    ]
