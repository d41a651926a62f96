"""The recordings of `lerobot-eval`."""

import shutil
from dataclasses import replace

import polars as pl
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.study import build_study
from support.write_lerobot import write_lerobot_evaluation

from robotally.readers.pipeline import read
from robotally.suites.libero import TASKS

STUDY = build_study()


def test_evaluation_is_one_policy_and_counts_once(tmp_path):
    write_lerobot_evaluation(tmp_path / "smolvla", STUDY, "libero_goal", fps=80)
    for path in (tmp_path, tmp_path / "smolvla/recordings"):
        labels = read(path).table["policy", "suite", "rate_hz"].rows()
        assert labels == [("smolvla", "libero_goal", 20)] * 6
    shutil.rmtree(tmp_path / "smolvla/recordings/libero_goal_0/env_1")
    with raises_input_error("missing_episodes") as error:
        read(tmp_path)
    assert error.value.file.name == "eval_info.json"
    assert error.value.values == {"listed": 6, "recorded": 5}


def test_unsaved_timeouts_count_as_failures(tmp_path):
    write_lerobot_evaluation(tmp_path, STUDY, saves_failures=False)
    episodes = read(tmp_path / "recordings")
    rows = episodes.table.select("task", pl.col("outcome") == "success").rows()
    assert sorted(rows) == sorted((episode.task, episode.success) for episode in STUDY)
    assert find_diagnostic(episodes, "empty_recordings_failed").values == {"count": 2}


@pytest.mark.parametrize(
    ("fps", "has_seeds", "rate_hz"),
    [(80, False, 20), (80, True, 80), (30, True, 30), (10, True, 10)],
)
def test_fps_is_corrected_only_before_version_0_7(tmp_path, fps, has_seeds, rate_hz):
    write_lerobot_evaluation(tmp_path, STUDY[:1], "libero_object", seeds=has_seeds, fps=fps)
    assert read(tmp_path).table["rate_hz"].to_list() == [rate_hz]


def test_last_task_of_unfinished_run_is_excluded(tmp_path):
    write_lerobot_evaluation(tmp_path, STUDY, saves_failures=False)
    (tmp_path / "eval_info.json").unlink()
    episodes = read(tmp_path)
    assert episodes.table["task"].to_list() == [STUDY[0].task] * 3
    assert sorted(episodes.table["outcome"]) == ["failure", "success", "success"]
    assert episodes.excluded == {("unfinished", "unfinished"): 3}
    assert find_diagnostic(episodes, "unfinished_run").values == {"excluded_count": 3}


@pytest.mark.parametrize("saves_failures", [False, True])
def test_libero_plus_recordings_have_the_labels_of_eval_info(tmp_path, saves_failures):
    task = TASKS["libero_goal"][0]
    paraphrases = [replace(e, task=f"please do it, take {e.number // 3}") for e in STUDY]
    baseline = [replace(episode, task=task) for episode in STUDY[:3]]
    write_lerobot_evaluation(tmp_path / "act/libero", baseline, "libero_goal")
    directory = tmp_path / "act/libero_plus"
    write_lerobot_evaluation(directory, paraphrases, "libero_goal", saves_failures, [300, 1200])
    columns = ["policy", "suite", "task", "condition", "outcome"]
    rows = sorted(read(tmp_path).table[columns].rows())
    assert rows == sorted(read(*tmp_path.rglob("eval_info.json")).table[columns].rows())
    assert {(policy, condition) for policy, _, _, condition, _ in rows} == {
        ("act", "baseline"),
        ("act", "Robot Initial States"),
        ("act", "Language Instructions"),
    }


def test_libero_90_tasks_with_one_instruction_stay_separate(tmp_path):
    written = [replace(episode, task=f"task {episode.number}") for episode in STUDY[:2]]
    write_lerobot_evaluation(tmp_path, written, "libero_90", task_ids=[0, 28])
    for index in tmp_path.rglob("episodes/*/*.parquet"):
        pl.read_parquet(index).with_columns(tasks=["close the drawer"]).write_parquet(index)
    assert read(tmp_path).table["task"].n_unique() == 2
