import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.diagnostics import raises_input_error
from support.libraries import require_library
from support.studies import (
    CUSTOM_POLICY,
    EXAMPLES_DIRECTORY,
    PICKER_POLICY,
    assert_same_episodes,
    collect_trajectories,
    record_and_read,
    write_totes_study,
)

import robotally
from robotally import read

STORED_STUDY = Path(__file__).parents[1] / "stored" / "study-v1"

CONDITIONS = "[conditions.noise]\nsensor_noise = 0.002\n[conditions.lag]\nlatency_ms = 70\n"
# Uses the global generator. At its fourth episode it consumes any file named fault-*, and either
# kills its worker or sends the named signal to the runner.
FAULT_INJECTING_POLICY = """
import pathlib, signal
class Custom:
    episode_count = 0
    def reset(self):
        self.episode_count += 1
        for fault in pathlib.Path().glob("fault-*") if self.episode_count == 4 else ():
            fault.unlink()
            if fault.name == "fault-crash":
                os.kill(os.getpid(), signal.SIGKILL)
            os.kill(os.getppid(), getattr(signal, fault.name.removeprefix("fault-")))
            time.sleep(60)
    def __call__(self, observation):
        return picker(observation) + np.random.normal(0, 0.01, 4)
"""


def write_reference_study(directory, assertion="True", python=None):
    code = f"assert {assertion}\n{FAULT_INJECTING_POLICY}"
    tables = CUSTOM_POLICY + CONDITIONS
    return write_totes_study(directory, tables, episodes=3, code=code, python=python)


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    return write_reference_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def reference(study_file):
    return record_and_read(study_file, "reference")


def test_worker_count_and_worker_crash_do_not_change_episodes(study_file, reference):
    (study_file.parent / "fault-crash").touch()
    episodes = record_and_read(study_file, "two-workers", workers=2)
    assert not (study_file.parent / "fault-crash").exists()
    assert len(episodes) == 9
    assert not episodes.excluded
    assert_same_episodes(episodes, reference)


def restore_sigint():
    """A shell's background jobs ignore SIGINT, and child processes inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -signal.SIGKILL), ("SIGINT", 130)])
def test_run_resumes_after_signal(cli, study_file, reference, name, status):
    (study_file.parent / f"fault-{name}").touch()
    output = study_file.parent / name
    arguments = ("run", study_file, "-o", output, "--workers", 1)
    cli(*arguments, status=status, timeout=50, preexec_fn=restore_sigint)
    assert 0 < len(read(output)) < 9
    assert_same_episodes(record_and_read(study_file, name), reference)


def test_ray_produces_the_same_episodes_and_store(reference, tmp_path):
    require_library("ray")
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nexport LAUNCHED=1\nexec "{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    is_shipped = f"{str(tmp_path)!r} not in __file__ + os.getcwd()"
    study_files = [
        write_reference_study(tmp_path / "default", is_shipped),
        write_reference_study(tmp_path / "launched", "os.environ['LAUNCHED']", "../launcher"),
        write_reference_study(tmp_path / "missing", python="no-such-python"),
    ]
    script, output = Path(__file__).with_name("ray_session.py"), tmp_path / "output"
    subprocess.run([sys.executable, script, output, *study_files], check=True, timeout=600)
    for name in ("default", "launched", "store"):
        assert_same_episodes(read(output / name), reference)
    assert (output / "missing").read_text() == "interpreter_not_found"


def test_conditions_share_initial_states(reference):
    starts = reference.table.group_by("condition").agg("start")["start"].to_list()
    assert starts == [["0:0", "0:1", "0:2"]] * 3


def test_command_writes_report_and_latency_lowers_throughput(cli, tmp_path):
    study = write_totes_study(tmp_path, PICKER_POLICY + "[conditions.lag]\nlatency_ms = [100, 400]")
    assert "Leaderboard" in cli("run", study, cwd=tmp_path).stdout
    assert (tmp_path / "study-runs" / "report.html").stat().st_size > 1000
    episodes = read(tmp_path / "study-runs")
    leaderboard = robotally.throughput(episodes)["leaderboard"].sort("uph", descending=True)
    assert leaderboard["serving"].to_list() == [None, "+100 ms", "+400 ms"]
    # At 20 Hz, 100 ms is two stationary steps before each chunk of five actions.
    row = episodes.table["condition"].to_list().index("lag 100")
    is_stationary = ~np.diff(collect_trajectories(episodes)[row, "ee"]).any(axis=0)
    assert is_stationary[:14].tolist() == ([True] * 2 + [False] * 5) * 2


@pytest.mark.parametrize(("timer", "outcome"), [("run", "timeout"), ("item", "success")])
def test_item_timer_restarts_at_each_placement(tmp_path, timer, outcome):
    study = write_totes_study(
        tmp_path,
        PICKER_POLICY + CUSTOM_POLICY,
        episodes=1,
        items=3,
        environment=f'timer = "{timer}"\nseconds_per_item = {3 if timer == "run" else 7}',
        code="def Custom(observation): return np.zeros(4)",
    )
    episodes = record_and_read(study)
    stationary, picker = episodes.table.to_dicts()
    assert (stationary["outcome"], stationary["items_moved"]) == ("timeout", 0)
    assert stationary["steps"] == 20 * (3 * 3 if timer == "run" else 7)
    assert picker["outcome"] == outcome
    assert picker["steps"] == 180 if timer == "run" else picker["steps"] > 140
    assert episodes.events.height == picker["items_moved"] > 0


def test_policy_faults_are_recorded_as_errors(tmp_path):
    code = """
def raises(observation): raise KeyError("key")
def nan(observation): return np.full(4, np.nan)
def short(observation): return [0, 0]
def slow(observation): time.sleep(0.6)
def hangs(observation): time.sleep(600)
def crashes(observation): os._exit(9)
"""
    expected_errors = {
        "crashes": "status 9, 3 times",
        "hangs": "within 0.5 s",
        "nan": "not finite",
        "raises": "KeyError: 'key'",
        "short": "shape (2,)",
        "slow": "within 0.5 s",
    }
    policies = "".join(
        f'[policies.{name}]\nimport = "custom:{name}"\ntimeout_s = 0.5\n'
        for name in expected_errors
    )
    study = write_totes_study(tmp_path, policies + PICKER_POLICY, episodes=1, code=code)
    report = robotally.run(study, output=tmp_path / "runs", workers=1)
    assert "success" in [part.analysis for part in report.parts]
    rows = {row["policy"]: row for row in read(tmp_path / "runs").table.to_dicts()}
    assert rows.pop("picker")["outcome"] == "success"
    assert rows.keys() == expected_errors.keys()
    for name, row in rows.items():
        assert row["outcome"] == "error"
        assert expected_errors[name] in row["error"]


def test_watchdog_times_each_call_separately(tmp_path):
    """The calls take longer in total than the timeout and the grace period together."""
    code = "def Custom(observation):\n    time.sleep(0.1)\n    return np.zeros(4)"
    tables = CUSTOM_POLICY + "timeout_s = 1.5"
    study = write_totes_study(tmp_path, tables, episodes=1, environment="max_steps = 35", code=code)
    assert record_and_read(study).table.select("outcome", "steps").row(0) == ("timeout", 35)


def test_policy_receives_perturbed_instructions(tmp_path):
    code = "def Custom(observation, instruction): raise ValueError(instruction)"
    conditions = '[conditions.polite]\nreword = "please go {instruction}"\n'
    conditions += '[conditions.typos]\nreword = "abc def ghi jkl"\ninstruction = 0.5'
    study = write_totes_study(tmp_path, CUSTOM_POLICY + conditions, episodes=1, code=code)
    plain, polite, typos = record_and_read(study).table["error"].str.strip_prefix("ValueError: ")
    assert (plain, polite) == ("near", "please go near")
    assert sorted(map(len, typos.split())) == [2, 2, 3, 3]


def test_policy_receives_options_with_their_toml_types(tmp_path):
    code = "def Custom(observation, **options): raise ValueError(options)"
    options = "options = { day = 2020-01-02, limit = inf, pair = [1, 2.0] }"
    study = write_totes_study(tmp_path, CUSTOM_POLICY + options, episodes=1, code=code)
    expected = "ValueError: {'day': datetime.date(2020, 1, 2), 'limit': inf, 'pair': [1, 2.0]}"
    assert record_and_read(study).table["error"].item() == expected


def test_stored_study_can_grow_but_not_change(tmp_path):
    directory = shutil.copytree(STORED_STUDY, tmp_path / "study")
    shutil.copy(EXAMPLES_DIRECTORY / "totes.py", directory)
    study = directory / "study.toml"
    text = study.read_text()
    study.write_text(text.replace("episodes = 1", f"episodes = 2\npython = '{sys.executable}'"))
    assert len(record_and_read(study)) == 4
    study.write_text(text.replace("70", "80"))
    with raises_input_error("study_changed") as error:
        record_and_read(study)
    assert error.value.values == {"tables": ["condition 'lag'"]}


@pytest.mark.parametrize(
    ("table", "code", "values"),
    [
        (CUSTOM_POLICY, "import_failed", {"import_path": "custom:Custom"}),
        (
            "[conditions.arm]\nrobot_state = 0.1",
            "unsupported_perturbation",
            {"perturbations": ["robot_state"]},
        ),
    ],
)
def test_invalid_study_records_nothing(tmp_path, table, code, values):
    study = write_totes_study(tmp_path, PICKER_POLICY + table)
    with raises_input_error(code) as error:
        record_and_read(study)
    assert (error.value.file, error.value.values) == (study, values)
    assert not list(tmp_path.rglob("*.rtlog"))


def test_environment_without_success_flag_is_not_scored_as_failure(tmp_path):
    study = write_totes_study(tmp_path, code="def Custom(observation): return 0")
    header = 'episodes = 2\n[environment]\nkind = "gymnasium"\ntasks = ["CartPole-v1"]\nrate = 50\n'
    study.write_text(header + CUSTOM_POLICY)
    assert record_and_read(study).table["outcome"].to_list() == ["unlabelled"] * 2
    study.write_text(header + 'timer = "run"\n' + CUSTOM_POLICY)
    with raises_input_error("no_success_signal"):
        record_and_read(study, "timed")
