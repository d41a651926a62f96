"""LeRobot's eval_info.json."""

import json

import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.write_harness import build_eval_info

from robotally.core.errors import InputError
from robotally.readers.pipeline import read
from robotally.suites.libero import TASKS


def write_json(directory, document, name="eval_info.json"):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(json.dumps(document, indent=2))
    return directory / name


def test_success_comes_from_flags_not_reward(tmp_path):
    info = build_eval_info({("pusht", 0): [True, False], ("libero_goal", 7): [False]})
    table = read(write_json(tmp_path / "act", info, "renamed.json")).table
    assert table.select("policy", "suite", "task", "outcome").rows() == [
        ("act", "libero_goal", "turn on the stove", "failure"),
        ("act", "pusht", "pusht_0", "success"),
        ("act", "pusht", "pusht_0", "failure"),
    ]


def test_schema_before_0_4(tmp_path):
    episodes = [{"episode_ix": i, "success": i == 0, "seed": 1000 + i} for i in range(2)]
    videos = [f"outputs/eval/videos/eval_episode_{i}.mp4" for i in range(2)]
    video = tmp_path / "videos/eval_episode_0.mp4"
    video.parent.mkdir()
    video.touch()
    write_json(tmp_path, {"per_episode": episodes, "aggregated": {}, "video_paths": videos})
    assert read(tmp_path).table.select("start", "outcome", "video").rows() == [
        ("seed1000", "success", str(video)),
        ("seed1001", "failure", None),
    ]


def test_runs_with_equal_seeds_count_once(tmp_path):
    for name, seed in [("a.json", 1), ("b.json", 1), ("c.json", 2)]:
        info = build_eval_info({("pusht", 0): [True]})
        info["per_task"][0]["metrics"]["per_episode"] = [{"episode_ix": 0, "seed": seed}]
        write_json(tmp_path, info, name)
    assert read(tmp_path, set={"policy": "act"}).table["start"].to_list() == ["seed1", "seed2"]


def test_libero_plus_ids_match_libero_tasks(tmp_path):
    write_json(tmp_path / "pi0/libero", build_eval_info({("libero_spatial", 0): [True]}))
    plus = build_eval_info({("libero_spatial", task_id): [True] for task_id in (1, 608, 609)})
    write_json(tmp_path / "pi0/libero_plus", plus)
    conditions = ["Background Textures", "Camera Viewpoints", "Camera Viewpoints", "baseline"]
    rows = read(tmp_path).table.select("policy", "task", "condition").rows()
    assert rows == [("pi0", TASKS["libero_spatial"][0], name) for name in conditions]


def test_runs_in_one_file_are_separate_policies(tmp_path):
    runs = {name: build_eval_info({("pusht", 0): [name == "late"]}) for name in ("early", "late")}
    table = read(write_json(tmp_path, runs | {"comment": "two checkpoints"})).table
    assert table.select("policy", "outcome").rows() == [("early", "failure"), ("late", "success")]


@pytest.mark.parametrize(
    ("document", "code"),
    [
        (build_eval_info({}), "no_episodes"),
        (build_eval_info({("pusht", 0): [0.4]}), "non_binary_success"),
    ],
)
def test_invalid_content_raises(document, code, tmp_path):
    with raises_input_error(code) as error:
        read(path := write_json(tmp_path, document))
    assert error.value.file == path


def test_missing_key_is_named(tmp_path):
    with pytest.raises(InputError, match=r"eval_info\.json.*task_id"):
        read(write_json(tmp_path, {"per_task": [{"task_group": "pusht"}]}))


def test_unrelated_schema_is_reported(tmp_path):
    unrelated = write_json(tmp_path / "other", {"mean_reward": 500})
    write_json(tmp_path / "act", build_eval_info({("pusht", 0): [True]}))
    assert find_diagnostic(read(tmp_path), "unknown_eval_info_schema").file == unrelated
    with pytest.raises(InputError, match=r"eval_info\.json"):
        read(unrelated)


@pytest.mark.parametrize("size", [0, 10, -1])
def test_truncated_file_raises(size, tmp_path):
    path = write_json(tmp_path, build_eval_info({("pusht", 0): [True]}))
    path.write_bytes(path.read_bytes()[:size])
    with raises_input_error("invalid_json") as error:
        read(tmp_path)
    assert error.value.file == path


def test_files_in_one_directory_are_separate_policies(tmp_path):
    for name in ("act", "pi0"):
        write_json(tmp_path, build_eval_info({("pusht", 0): [True, True]}), f"{name}.json")
    assert read(tmp_path).table["policy"].to_list() == ["act", "act", "pi0", "pi0"]


@pytest.mark.parametrize("relative_path", ["{}/eval_info.json", "{}.json", "libero_{}.json"])
def test_suite_names_are_not_policies(tmp_path, relative_path):
    for name, suite in [("spatial", "libero_spatial"), ("long", "libero_10")]:
        path = tmp_path / "act" / relative_path.format(name)
        write_json(path.parent, build_eval_info({(suite, 0): [True]}), path.name)
    assert read(tmp_path / "act").table["policy"].to_list() == ["act", "act"]


@pytest.mark.parametrize(
    "template",
    [
        "task_{}/eval_info.json",
        "libero_goal/Task0{}/eval_info.json",
        "libero_goal_{}/eval_info.json",
        "{}/eval_info.json",
        "goal_task{}.json",
    ],
)
def test_task_directories_are_not_policies(template, tmp_path):
    for policy in ("act", "pi0"):
        for task_id in range(2):
            path = tmp_path / policy / template.format(task_id)
            write_json(path.parent, build_eval_info({("libero_goal", task_id): [True]}), path.name)
    assert read(tmp_path).table["policy"].to_list() == ["act", "act", "pi0", "pi0"]


def test_numbered_runs_of_one_task_stay_separate(tmp_path):
    for name in ("0", "1"):
        write_json(tmp_path / name, build_eval_info({("libero_goal", 0): [True]}))
    assert read(tmp_path).table["policy"].to_list() == ["0", "1"]


def test_libero_pro_suite_is_condition(tmp_path):
    table = read(write_json(tmp_path, build_eval_info({("libero_goal_swap", 7): [True]}))).table
    expected = ("libero_goal", "turn on the stove", "swap")
    assert table.select("suite", "task", "condition").rows() == [expected]
