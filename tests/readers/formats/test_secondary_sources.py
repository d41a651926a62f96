"""Logs, documents and arrays beside other results."""

import numpy as np
import pytest
from support.diagnostics import find_diagnostic
from support.write_harness import build_eval_info
from support.write_results import count_successes, write_json, write_libero_log, write_text

from robotally.readers.pipeline import read

FLAGS = [True, False, True]


@pytest.fixture
def run_directory(tmp_path):
    write_json(tmp_path / "act/eval_info.json", build_eval_info({("libero_goal", 0): FLAGS}))
    return tmp_path / "act"


def test_other_files_of_the_run_are_not_counted_again(run_directory):
    write_libero_log(run_directory / "logs/eval.log", [("wipe", FLAGS)])
    write_json(run_directory / "summary.json", {"successes": 2, "episodes": 3})
    write_json(run_directory / "all.json", {"data": {"episodes": [{"success": f} for f in FLAGS]}})
    for index, flag in enumerate(FLAGS):
        write_json(run_directory / f"episodes/ep{index}.json", {"success": flag})
    np.save(run_directory / "success.npy", FLAGS)
    write_text(
        run_directory.parent / "README.md",
        "| Policy | Successes | Trials |\n|-|-|-|\n| x | 5 | 9 |\n",
    )
    episodes = read(run_directory.parent)
    assert count_successes(episodes) == {"act": (2, 3)}
    assert len(find_diagnostic(episodes, "redundant_file").values["files"]) == 5
    assert len(find_diagnostic(episodes, "auxiliary_file").values["files"]) == 1


def test_unrelated_and_damaged_files_do_not_stop_the_directory(run_directory):
    write_text(run_directory / "train.log", "step 1 Success: True\n")
    write_text(run_directory / "tail.log", "Success: True\n# episodes completed so far: 9\n")
    write_text(run_directory / "NOTES.md", "| Trial | Result |\n|-|-|\n| 1 | pass |\n| 2 | hmm |\n")
    write_json(run_directory / "config.json", {"success_threshold": 1, "tasks": [{"name": "a"}]})
    for name in ("weights.npy", "stats.npz", "state.pkl"):
        write_text(run_directory / name, "damaged")
    assert count_successes(read(run_directory)) == {"act": (2, 3)}


def test_log_with_other_counts_is_read_only_if_named(run_directory):
    log = write_libero_log(run_directory / "eval.log", [("wipe", [True])])
    episodes = read(run_directory)
    assert len(episodes) == 3
    assert find_diagnostic(episodes, "ambiguous_file").severity == "warning"
    assert len(read(run_directory, log)) == 4


def test_log_of_another_policy_is_read(run_directory):
    write_libero_log(run_directory.parent / "pi0/eval.log", [("wipe", FLAGS)])
    assert count_successes(read(run_directory.parent)) == {"act": (2, 3), "pi0": (2, 3)}


def test_own_output_is_not_read_back(tmp_path, cli):
    write_libero_log(tmp_path / "eval.log", [("wipe", FLAGS)])
    cli("success", tmp_path, "-o", tmp_path / "a.json", "-o", tmp_path / "a.md")
    assert len(read(tmp_path)) == 3
