"""A station directory as the analyses see it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.diagnostics import raises_input_error
from support.station import BLINDED_NAMES
from support.write_station import build_upload

from robotally.readers.pipeline import read
from robotally.storage.station.trajectories import save_trajectory

STORED_V1 = Path(__file__).parents[3] / "stored" / "station-v1"


def count_exclusions(episodes):
    return {reason.code: count for reason, count in episodes.excluded.items()}


def add_trajectory(driver, run):
    t = np.arange(30) / 20
    ee = np.outer(t**3, [run.number, 0, 0])
    save_trajectory(driver.directory, build_upload(run.code, t, ee=ee))


def test_blinded_station_cannot_be_read(driver):
    add_trajectory(driver, driver.complete_run())
    directory = driver.directory
    (log,) = directory.rglob("*.rtlog")
    for path in (directory, directory / "station.sqlite", directory.parent):
        with raises_input_error("study_blinded"):
            read(path)
    for path in (log, log.parent, log.parent.parent):
        with raises_input_error("partial_station"):
            read(path)
    # A trajectory that is copied out of the station names no policy either.
    moved = shutil.copytree(directory / "trajectories", directory.parent / "elsewhere")
    assert not any(secret in read(moved).table.write_csv() for secret in BLINDED_NAMES)


def test_commands_name_no_policy_before_unblinding(cli, driver):
    first, second = driver.complete_run(), driver.complete_run(moved=1)
    directory = driver.directory
    correction = ("--moved", 2, "--outcome", "timeout", "--reason", "recount")
    done = [
        cli("station", "correct", directory, first.code.lower(), *correction),
        cli("station", "correct", directory, first.code, "--moved", -1, *correction[2:], status=2),
        cli("station", "void", directory, second.code, "--reason", "tote slipped"),
        cli("station", "status", directory, "--json"),
        cli("check", directory, status=2),
        cli("convert", directory, "-o", directory.parent / "store", status=2),
    ]
    assert not any(
        secret in process.stdout + process.stderr for secret in BLINDED_NAMES for process in done
    )
    (status,) = done[3].json["tables"]["status"]
    assert (status["go_on"], status["runs"], status["voided"]) == (True, 1, 1)
    unblinded = cli("station", "unblind", directory, "--reason", "robot sold", "--json").json
    (run,) = unblinded["tables"]["runs"]
    assert (run["episode"], run["policy"], run["items_moved"]) == (first.code, first.policy, 2)
    assert 'before the study was complete ("robot sold")' in unblinded["notes"][-1]


def test_deviations_are_listed(driver):
    corrected, voided = driver.complete_run(), driver.complete_run()
    driver.send_request(
        "correct", run=corrected.code, items_moved=2, outcome="failure", reason="recount"
    )
    driver.study.record_unblinding("curious")
    driver.send_request("void", run=voided.code, reason="loose camera")
    unblinded_run = driver.complete_run()
    driver.start_run()
    episodes = read(driver.directory)
    assert episodes.table.sort("order")["items_moved"].to_list() == [2, 3]
    assert count_exclusions(episodes) == {"station_voided": 1, "station_unconfirmed": 1}
    assert [(d.code, d.values) for d in episodes.diagnostics[-4:]] == [
        ("station_runs_corrected", {"runs": [corrected.code]}),
        ("station_runs_voided", {"runs": [voided.code]}),
        ("station_runs_not_blind", {"runs": [unblinded_run.code]}),
        ("station_unblinded", {"is_early": True, "reason": "curious"}),
    ]
    assert [diagnostic.message for diagnostic in episodes.diagnostics[-4:]] == [
        f"Corrected: {corrected.code} of {corrected.policy} from success with 3 moved to failure "
        'with 2 moved ("recount").',
        f"Voided and rescheduled: {voided.code} of {voided.policy} which was success with 3 moved "
        'after unblinding ("loose camera").',
        f"Not blind: {unblinded_run.code}.",
        'Unblinded on 2027-01-15 at 08:00 UTC, before the study was complete ("curious").',
    ]


def test_trajectories_map_to_their_runs(driver):
    runs = [driver.complete_run() for _ in range(12)]
    for run in runs[1:]:
        add_trajectory(driver, run)
    driver.send_request("void", run=runs[4].code, reason="bumped")
    driver.study.record_unblinding("")
    episodes = read(driver.directory, where={"policy": "zebra"})
    actual = {}
    for _, rows, batch in episodes.iter_batches(["ee"]):
        for row, start in zip(rows, batch.offsets, strict=False):
            actual[episodes.table["order"][int(row)]] = batch.signals["ee"][0][start + 20]
    expected = [run for run in runs[1:] if run.policy == "zebra" and not run.void]
    assert actual == {run.number: run.number for run in expected}


def test_version_1_station_is_read():
    episodes = read(STORED_V1)
    columns = ["episode", "policy", "task", "tote_side", "items_moved", "outcome", "duration_s"]
    assert episodes.table.sort("order").select(columns).rows() == [
        ("XGG-1", "simulated-a", "Towels", "right", 3, "success", 6.0),
        ("DMQ-2", "simulated-b", "Towels", "right", 1, "timeout", 90.0),
        ("CBK-4", "simulated-b", "Spoons", "left", 0, "safety_stop", 5.0),
        ("ZVX-5", "simulated-a", "Spoons", "left", 3, "success", 21.0),
    ]
    assert episodes.events.height == 9
    assert count_exclusions(episodes) == {"station_voided": 1}
    assert [len(batch.t) for _, _, batch in episodes.iter_batches(["ee"])] == [30]


def test_each_sitting_is_a_session(driver):
    driver.complete_run()
    driver.advance_clock(29 * 60)
    driver.complete_run()
    driver.advance_clock(24 * 3600)
    driver.start_run()
    driver.reopen_study()
    driver.study.record_restart()  # after a crash during a run, the session continues
    driver.send_request("void", reason="crash")
    driver.complete_run()
    driver.reopen_study()
    driver.study.record_restart()
    driver.complete_run()
    driver.complete_run()
    driver.study.record_unblinding("test")
    assert read(driver.directory).table.sort("order")["session"].to_list() == [
        *["2027-01-15/1"] * 2,
        "2027-01-16/2",
        *["2027-01-16/3"] * 2,
    ]


@pytest.mark.parametrize("name", ["session", "score", "failure_mode", "stage", "strength"])
def test_factor_may_have_the_name_of_an_optional_field(create_driver, name):
    driver = create_driver(factors=[f"{name}=low,high"])
    runs = [driver.complete_run() for _ in range(8)]
    driver.study.record_unblinding("test")
    levels = read(driver.directory).table.sort("order")[name].to_list()
    assert levels == [run.setup[name] for run in runs]
