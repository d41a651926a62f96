import multiprocessing
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.recordings import record_successes
from support.studies import collect_trajectories

from robotally import motion, read, throughput
from robotally.episodes.fields import FIELDS
from robotally.storage.store.episode_log import INTERRUPTED
from robotally_client import Recorder
from robotally_client.fields import FLOAT_FIELDS, INTEGER_FIELDS

CONTROL_LOOP_SCRIPT = """
import os, resource, signal, sys
from robotally_client import InputError, Recorder

directory, fault = sys.argv[1:]
try:
    with Recorder(directory, policy="p", rate=10) as recorder:
        for number in range(1, 7):
            if recorder.has(number):
                continue
            with recorder.episode(number) as episode:
                for step in range(50):
                    episode.step(ee=[number, step, 0])
                if number == 4 and fault == "sigkill":
                    os.kill(os.getpid(), signal.SIGKILL)
                if number == 4 and fault == "disk_full":
                    (log,) = recorder.folder.glob("*.rtlog")
                    resource.setrlimit(resource.RLIMIT_FSIZE, (log.stat().st_size + 500,) * 2)
                episode.finish(True)
except InputError as error:
    sys.exit(error.code)
"""


def run_control_loop(directory, fault="none"):
    command = [sys.executable, "-c", CONTROL_LOOP_SCRIPT, directory, fault]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.returncode, process.stderr.strip()


@pytest.mark.parametrize(
    ("unit", "metres_per_unit"),
    [("m", 1), ("mm", 0.001), ("cm", 0.01), ("in", 0.0254), (" Meters", 1)],
)
def test_cubic_trajectory_has_constant_jerk_in_every_unit(tmp_path, unit, metres_per_unit):
    with Recorder(tmp_path, rate=20, units={"ee": unit}) as recorder, recorder.episode() as episode:
        for step in range(41):
            episode.step(ee=[(step / 20) ** 3 / metres_per_unit, 0, 0], initial=step == 0)
        episode.finish(True)
    row = motion(read(tmp_path))["episodes"].row(0, named=True)
    assert (row["jerk_mean"], row["duration_s"]) == (pytest.approx(6), 2)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"units": {"ee": "deg"}}, "unknown_unit"),
        ({"units": {"joints": None}}, "unknown_unit"),
        ({"units": {"joint": "deg"}}, "unknown_signal"),
        ({"rate": 0}, "invalid_number"),
        ({"task": " "}, "blank_label"),
        ({"outcome": "success"}, "reserved_field"),
    ],
)
def test_invalid_recorder_option_is_rejected(tmp_path, options, code):
    with raises_input_error(code):
        Recorder(tmp_path, **options)


def test_blank_episode_label_is_rejected(tmp_path):
    with raises_input_error("blank_label"):
        Recorder(tmp_path).episode(task=" ")


def test_numeric_fields_match_episode_table_schema():
    expected = dict.fromkeys(INTEGER_FIELDS, pl.Int64) | dict.fromkeys(FLOAT_FIELDS, pl.Float64)
    assert {name: dtype for name, dtype in FIELDS.items() if dtype.is_numeric()} == expected


def test_step_copies_array_views(tmp_path):
    state = np.zeros(9)
    with Recorder(tmp_path, rate=10) as recorder, recorder.episode() as episode:
        for step in range(3):
            state[:] = step
            episode.step(ee=state[:3], joints=state[::2], gripper=state[8])
    arrays = collect_trajectories(read(tmp_path))
    assert arrays[0, "joints"].tolist() == [[0, 1, 2]] * 5
    assert arrays[0, "gripper"].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("fault", "expected_exit"),
    [("sigkill", (-signal.SIGKILL, "")), ("disk_full", (1, "write_failed"))],
)
def test_fault_keeps_finished_episodes_and_rerun_resumes(tmp_path, fault, expected_exit):
    assert run_control_loop(tmp_path, fault) == expected_exit
    episodes = read(tmp_path)
    assert episodes.table["episode"].to_list() == ["1", "2", "3"]
    assert episodes.excluded == {INTERRUPTED: 1}
    diagnostic = find_diagnostic(episodes, "interrupted_episodes")
    assert diagnostic.values["episodes"] == ["p/all/all/baseline/4"]
    assert run_control_loop(tmp_path) == (0, "")
    episodes = read(tmp_path)
    assert episodes.table["episode"].to_list() == list("123456")
    assert not episodes.excluded


def test_exception_is_error_outcome_and_keyboard_interrupt_is_excluded(tmp_path):
    with Recorder(tmp_path, rate=10) as recorder:
        recorder.episode(0).finish(True)
        with pytest.raises(ZeroDivisionError), recorder.episode(1):
            raise ZeroDivisionError("detail")
        with pytest.raises(KeyboardInterrupt), recorder.episode(2):
            raise KeyboardInterrupt
    episodes = read(tmp_path)
    assert episodes.table.select("outcome", "error").rows() == [
        ("success", None),
        ("error", "ZeroDivisionError: detail"),
    ]
    assert episodes.excluded == {INTERRUPTED: 1}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_share_recorder(tmp_path):
    recorder = record_successes(tmp_path, 1, close=False)

    def record_failures():
        for _ in range(100):
            recorder.episode().finish(False)

    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=record_failures) for _ in range(3)]
    for process in processes:
        process.start()
    record_failures()
    for process in processes:
        process.join()
    assert len(read(tmp_path)) == 401


def test_clock_timestamps_events_and_signals_at_different_rates(tmp_path):
    current_time = 100.0
    with Recorder(tmp_path, policy="p", clock=lambda: current_time) as recorder:
        episode = recorder.episode(items_total=3)
        for tick in range(1, 13):
            current_time += 0.5
            episode.step(joints=[tick, 0])
            if tick % 3 == 0:
                episode.step(ee=[tick, 0, 0])
            if tick % 6 == 0:
                episode.event("place")
                episode.latency(10 * tick)
        episode.finish("timeout")
    episodes = read(tmp_path)
    assert episodes.events.select("time_s", "kind").rows() == [(3, "place"), (6, "place")]
    assert episodes.table.select("items_moved", "duration_s", "latency_ms").row(0) == (2, 6, 90)
    assert collect_trajectories(episodes)[0, "ee t"].tolist() == [101.5, 103, 104.5, 106]
    assert throughput(episodes)["leaderboard"]["uph"][0] == 1200


@pytest.mark.parametrize(
    ("method", "arguments", "code"),
    [
        ("step", {"ee": [1, 2], "joints": [0]}, "signal_width_mismatch"),
        ("step", {"ee": [1, 2, 3], "joints": [0, 0]}, "signal_width_mismatch"),
        ("step", {"ee": [1, 2, 3]}, "inconsistent_signals"),
        ("step", {"ee": [1, 2, 3], "gripper": 1}, "inconsistent_signals"),
        ("step", {"ee": [1, 2, 3], "joints": [0], "t": 1}, "inconsistent_clock"),
        ("step", {"ee": "left", "joints": [0]}, "invalid_signal"),
        ("step", {"ee": [1, 2, 3], "joints": [0], "initial": True}, "late_initial_sample"),
        ("event", {"kind": "lift"}, "unknown_event_kind"),
        ("finish", {"outcome": "S"}, "unknown_outcome"),
        ("finish", {"outcome": 0.7}, "unknown_outcome"),
        ("finish", {"outcome": True, "items_total": 2}, "success_without_items"),
        ("finish", {"items_total": 2, "items_moved": 3}, "items_moved_exceeds_total"),
        ("finish", {"items_moved": 1.5}, "invalid_number"),
        ("finish", {"duration_s": 1e13}, "invalid_number"),
        ("finish", {"task": "other"}, "late_label"),
    ],
)
def test_invalid_call_is_rejected_and_leaves_episode_unchanged(tmp_path, method, arguments, code):
    with Recorder(tmp_path, rate=10) as recorder, recorder.episode() as episode:
        episode.step(ee=[0, 0, 0], joints=[5])
        with raises_input_error(code):
            getattr(episode, method)(**arguments)
    assert collect_trajectories(read(tmp_path))[0, "joints"].tolist() == [[5]]
