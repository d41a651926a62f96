"""The text logs of OpenVLA, OpenVLA-OFT and openpi."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.write_results import (
    ERROR,
    LOG_STYLES,
    count_successes,
    list_libero_messages,
    write_libero_log,
    write_text,
)

from robotally.readers.formats import _text_logs
from robotally.readers.pipeline import read
from robotally.suites.libero import TASKS

LONG_TASK = TASKS["libero_10"][4]
LOG_NAME = "EVAL-libero_goal-openvla-2026_03_01-10_00_00.txt"
OUTCOMES = [(LONG_TASK, [True, ERROR, False]), ("wipe", [False, True, True])]
OUTCOME_NAMES = {True: "success", False: "failure", ERROR: "error"}


def read_rows(path):
    return sorted(read(path).table.select("task", "start", "outcome").rows())


def list_expected_rows(outcomes_by_task):
    return sorted(
        (task, str(index), OUTCOME_NAMES[outcome])
        for task, outcomes in outcomes_by_task
        for index, outcome in enumerate(outcomes)
    )


@pytest.mark.parametrize("style", LOG_STYLES)
@pytest.mark.parametrize("chunk_size", [37, 2**20])
def test_every_style_gives_the_same_episodes(style, chunk_size, tmp_path, monkeypatch):
    monkeypatch.setattr(_text_logs, "_CHUNK_BYTES", chunk_size)
    path = write_libero_log(tmp_path / "console.log", OUTCOMES, "libero_spatial_swap", style)
    assert read_rows(tmp_path) == list_expected_rows(OUTCOMES)
    labels = read(path).table.select("suite", "condition").unique().rows()
    assert labels == [("libero_spatial", "swap")]


@given(
    st.lists(st.lists(st.sampled_from([True, False, ERROR]), min_size=1), min_size=1, max_size=4),
    st.sampled_from(list(LOG_STYLES)),
)
def test_any_outcomes_round_trip(tmp_path_factory, outcome_lists, style):
    outcomes = [(f"task {index}", values) for index, values in enumerate(outcome_lists)]
    path = write_libero_log(tmp_path_factory.mktemp("log") / "run.txt", outcomes, style=style)
    assert read_rows(path) == list_expected_rows(outcomes)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_windows_encodings_and_line_endings(encoding, tmp_path):
    text = "µs\n" * 3000 + "\n".join(list_libero_messages(OUTCOMES))
    (tmp_path / "run.log").write_text(text, encoding, newline="\r\n")
    assert read_rows(tmp_path) == list_expected_rows(OUTCOMES)


def test_truncation_keeps_finished_episodes_and_warns(tmp_path):
    path = write_libero_log(tmp_path / LOG_NAME, [("wipe", [True, False] * 6)])
    text = path.read_text()
    for length in range(text.index("Starting episode 11"), len(text), 7):
        path.write_text(prefix := text[:length])
        successes, failures = prefix.count("Success: True"), prefix.count("Success: False")
        episodes = read(path)
        assert count_successes(episodes, "task") == {"wipe": (successes, successes + failures)}
        is_interrupted = prefix.count("...") > successes + failures
        assert "unfinished_run" in get_codes(episodes) or not is_interrupted
        assert {"unfinished_run", "incomplete_suite"} & {*get_codes(episodes)}


def test_complete_suite_has_no_unfinished_note(tmp_path):
    path = write_libero_log(tmp_path / LOG_NAME, [(task, [True]) for task in TASKS["libero_goal"]])
    assert not {"unfinished_run", "incomplete_suite"} & {*get_codes(read(path))}


@pytest.mark.parametrize(
    ("old", "new", "row"),
    [("Success: False", "Success: True", 18), ("Success: True\n", "", 11)],
)
def test_results_that_contradict_the_totals_raise(old, new, row, tmp_path):
    path = write_libero_log(tmp_path / LOG_NAME, OUTCOMES)
    path.write_text(path.read_text().replace(old, new, 1))
    with raises_input_error("log_totals_mismatch") as error:
        read(tmp_path)
    assert (error.value.file, error.value.row) == (path, row)


def test_suites_of_one_directory_are_one_policy(tmp_path):
    for suite in ("libero_goal", "libero_10"):
        write_libero_log(tmp_path / f"pi0/{suite}.log", OUTCOMES, suite)
    assert count_successes(read(tmp_path)) == {"pi0": (6, 12)}


def test_runs_of_the_same_tasks_are_not_pooled(tmp_path):
    early = write_libero_log(tmp_path / "early.log", [("wipe", [False, False])])
    late = write_libero_log(tmp_path / "late.log", [("wipe", [True, False])])
    assert count_successes(read(tmp_path)) == {"early": (0, 2), "late": (1, 2)}
    assert count_successes(read(tmp_path, set={"policy": "pi0"})) == {"pi0": (1, 4)}
    appended = write_text(tmp_path / "both.log", early.read_text() + late.read_text())
    assert count_successes(read(appended)) == {"both run 1": (0, 2), "both run 2": (1, 2)}


def test_console_output_and_log_file_of_one_run_count_once(tmp_path):
    write_libero_log(tmp_path / "logs" / LOG_NAME, OUTCOMES)
    console = write_libero_log(tmp_path / "slurm-1.out", OUTCOMES, style="rich")
    console.write_text(f"Logging to local log file: {LOG_NAME}\n{console.read_text()}")
    episodes = read(tmp_path)
    assert len(episodes) == 6
    assert "duplicate_run" in get_codes(episodes)


@pytest.mark.parametrize(("outcomes", "policy_count"), [([True, False] * 8, 1), ([True] * 16, 2)])
def test_equal_outcomes_are_a_copy_only_beyond_chance(outcomes, policy_count, tmp_path):
    tasks = [("lift", outcomes), ("wipe", [False] * 16), ("pour", outcomes)]
    for name in ("a.log", "b.log"):
        write_libero_log(tmp_path / name, tasks)
    assert len(count_successes(read(tmp_path))) == policy_count


def test_log_without_episodes_does_not_stop_its_directory(tmp_path):
    write_libero_log(tmp_path / LOG_NAME, OUTCOMES)
    aborted = write_text(tmp_path / LOG_NAME.replace("10_00_00", "09_00_00"), "")
    assert find_diagnostic(read(tmp_path), "empty_run").file == aborted


def test_libero_90_tasks_with_one_instruction_are_distinct(tmp_path):
    for task_count, expected in [(2, "wipe #2"), (90, "KITCHEN SCENE1 wipe")]:
        path = write_libero_log(tmp_path / "run.log", [("wipe", [True])] * task_count, "libero_90")
        assert expected in read(path).table["task"]


def test_libero_plus_paraphrases_are_not_baseline(tmp_path):
    task = TASKS["libero_goal"][0]
    path = write_libero_log(
        tmp_path / "run.log", [(f"{task} light 3", [True]), ("pull it", [False])]
    )
    assert count_successes(read(path), "task", "condition") == {
        (task, "Light Conditions"): (1, 1),
        ("pull it", "Language Instructions"): (0, 1),
    }
