"""RoboTwin's result files and console logs."""

from support.diagnostics import raises_input_error
from support.write_results import (
    count_successes,
    format_robotwin_console,
    write_robotwin_result,
    write_text,
)

from robotally.readers.pipeline import read


def test_rate_needs_a_trial_count(tmp_path):
    write_robotwin_result(tmp_path, 0.35)
    with raises_input_error("missing_trial_count"):
        read(tmp_path)
    assert count_successes(read(tmp_path, set={"trials": 20})) == {"DP": (7, 20)}
    with raises_input_error("impossible_rate"):
        read(tmp_path, set={"trials": 10})


def test_complete_videos_give_the_trial_count(tmp_path):
    directory = write_robotwin_result(tmp_path, 0.4).parent
    for number in range(100):
        (directory / f"episode{number}.mp4").touch()
        if number == 9:
            with raises_input_error("missing_trial_count"):
                read(tmp_path)
    assert count_successes(read(tmp_path)) == {"DP": (40, 100)}


def test_path_gives_the_labels(tmp_path):
    for setting in ("lift/DP/demo_clean/a", "lift/DP/demo_clean/b", "ring/ACT/demo_randomized/a"):
        write_robotwin_result(tmp_path, 1.0, setting)
    assert read(tmp_path, set={"trials": 1}).table.select("policy", "task", "condition").rows() == [
        ("ACT", "ring", "demo_randomized"),
        ("DP/a", "lift", "baseline"),
        ("DP/b", "lift", "baseline"),
    ]


def test_repeated_setting_is_not_pooled(tmp_path):
    write_robotwin_result(tmp_path, 0.5, time="early")
    write_robotwin_result(tmp_path, 1.0, time="late")
    counts = count_successes(read(tmp_path, set={"trials": 2}))
    assert counts == {"DP (early)": (1, 2), "DP (late)": (2, 2)}


def test_console_log_replaces_the_result_file(tmp_path):
    write_robotwin_result(tmp_path, 0.5)
    write_text(tmp_path / "logs/eval.log", format_robotwin_console("lift", [False, True]))
    rows = read(tmp_path).table.select("policy", "task", "start", "outcome").rows()
    assert rows == [
        ("DP", "lift", "seed100001", "failure"),
        ("DP", "lift", "seed100002", "success"),
    ]


def test_console_log_with_missing_lines_raises(tmp_path):
    text = format_robotwin_console("lift", [True] * 3).replace("2/2", "")
    with raises_input_error("log_totals_mismatch") as error:
        read(write_text(tmp_path / "eval.log", text))
    assert error.value.row == 8


def test_truncated_result_file_raises(tmp_path):
    with raises_input_error("missing_rate_line"):
        read(write_robotwin_result(tmp_path, "0."), set={"trials": 100})
