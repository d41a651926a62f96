"""The robot's client, against a real server."""

import threading
import time

import numpy as np
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.station import (
    BLINDED_NAMES,
    ServerProcess,
    build_test_plan,
    wait_until,
)

from robotally.readers.pipeline import read
from robotally.station.planning import save_plan
from robotally.station.study import open_study
from robotally_client.station import runs


def test_client_survives_a_server_crash(tmp_path):
    directory = tmp_path / "study"
    save_plan(directory, build_test_plan(budget=1))
    prepared, policy_by_code, crashed, restarted = [], {}, threading.Event(), threading.Event()

    def run_robot():
        for run in runs(directory, prepare=prepared.append):
            policy_by_code[run.code] = run.policy
            try:
                with run:
                    for step in range(40):
                        run.step(ee=[(step / 20) ** 3, 0, 0], t=step / 20)
                    run.latency(300 if run.policy == "zebra" else 3)
                    if len(policy_by_code) == 3:
                        raise RuntimeError(run.policy)
                    if len(policy_by_code) == 2:
                        crashed.wait(30)
                        run.event("place", 0.125)
                        restarted.wait(30)
                    while run.going:
                        time.sleep(0.01)
            except RuntimeError:
                pass

    thread = threading.Thread(target=run_robot, daemon=True)
    with ServerProcess(directory) as server:
        thread.start()
        voided = server.start_run()
        wait_until(lambda: policy_by_code)
        server.send_request("void", voided, reason="tote slipped")
        first = server.start_run()
        wait_until(lambda: len(policy_by_code) == 2)
        time.sleep(0.2)
        server.stop_process(kill=True)
    crashed.set()
    with ServerProcess(directory, port=server.port) as server:
        restarted.set()
        wait_until(lambda: server.get_state()["run"]["taps"])
        server.send_request("end", first, cause="finish")
        server.send_request("confirm", first, items_moved=1, outcome="failure")
        second = server.start_run()
        assert wait_until(lambda: server.get_state()["run"]["end"])["cause"] == "robot_error"
        server.send_request("confirm", second, items_moved=0, outcome="error")
        thread.join(30)
        assert not thread.is_alive()
    assert prepared == list(policy_by_code.values())

    for file in (directory / "trajectories").rglob("*.rtlog"):
        assert not any(secret.encode() in file.read_bytes() for secret in BLINDED_NAMES)
    with open_study(directory) as study:
        study.record_unblinding("")
    episodes = read(directory)
    table = episodes.table.sort("order")
    assert table.select("episode", "policy").rows() == list(policy_by_code.items())[1:]
    assert dict(table.select("policy", "latency_ms").rows()) == {"zebra": 300, "quokka": 3}
    assert episodes.events["time_s"].to_list() == [pytest.approx(0.125, abs=1)]
    assert find_diagnostic(episodes, "station_runs_resumed").values == {"runs": [first]}
    ((_, rows, batch),) = episodes.iter_batches(["ee"])
    assert sorted(rows) == [0, 1]
    np.testing.assert_allclose(batch.signals["ee"][0], np.tile(np.arange(40) / 20, 2) ** 3)


def test_client_rejects_an_invalid_link(tmp_path):
    directory = tmp_path / "study"
    save_plan(directory, build_test_plan())
    with raises_input_error("station_not_served"):
        next(runs(directory))
    with ServerProcess(directory) as server, raises_input_error("station_rejected_client"):
        next(runs(server.link))
