"""The real server process: kills, an unwritable disk, and its output."""

import random
import resource
import secrets
import threading

import httpx
import pytest
import segno
from msgspec.structs import replace
from support.station import ServerProcess, build_test_plan

from robotally.station.planning import save_plan
from robotally.station.study import open_study
from robotally.storage.station.schedule import derive_block


class Operator:
    """Sends requests without pause, and retries the one that got no response."""

    def __init__(self):
        self.rng = random.Random(1)
        self.unanswered = None
        self.acknowledged = []
        self.resent = 0

    def send_requests(self, server):
        self.resent += self.unanswered is not None
        state = server.get_state()
        while True:
            self.unanswered = self.unanswered or self.choose_request(state)
            response = server.http.post("/api/requests", json=self.unanswered)
            assert response.status_code == 200, response.text
            self.acknowledged.append(self.unanswered)
            self.unanswered, state = None, response.json()

    def choose_request(self, state):
        run = state["run"]
        request = {"id": secrets.token_hex(8), "run": run["code"]}
        if state["phase"] == "load":
            return request | {"action": "start"}
        if state["phase"] == "review":
            return request | {"action": "confirm", "items_moved": 1, "outcome": "failure"}
        if self.rng.random() < 0.15:
            return request | {"action": "end", "cause": "finish"}
        if run["taps"] and self.rng.random() < 0.1:
            return request | {"action": "undo", "tap": run["taps"][-1]["id"]}
        return request | {"action": "tap", "kind": self.rng.choice(["drop", "assist"])}


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_server_kills_neither_lose_nor_duplicate_requests(directory, kills):
    plan = replace(build_test_plan(budget=100_000, seconds_per_item=3600), rehearsal=True)
    save_plan(directory, plan)
    operator, rng = Operator(), random.Random(2)
    for _ in range(kills):
        with ServerProcess(directory) as server:
            server.get_state()
            killer = threading.Timer(rng.uniform(0, 0.25), server.process.kill)
            killer.start()
            with pytest.raises(httpx.TransportError):
                operator.send_requests(server)
            killer.join()
        assert server.process.returncode == -9
        # Checked before the next server starts, so that no retry can hide a loss.
        copy = directory.with_name("copy")
        copy.mkdir(exist_ok=True)
        for file in directory.glob("station.sqlite*"):
            (copy / file.name).write_bytes(file.read_bytes())
        with open_study(copy) as study:
            query = "SELECT request FROM log WHERE request IS NOT NULL ORDER BY id"
            stored = [request for (request,) in study.log.connection.execute(query)]
            runs = list(study.history.runs.values())
        acknowledged = [request["id"] for request in operator.acknowledged]
        in_flight = [operator.unanswered["id"]] if operator.unanswered else []
        assert stored in (acknowledged, acknowledged + in_flight)

    print(f"{len(acknowledged)} requests, {len(runs)} runs, {operator.resent} sent again")
    assert len(runs) > 1
    assert operator.resent > kills / 2
    planned = [
        (block.task, block.setup, policy.name)
        for block in (derive_block(plan, number) for number in range(len(runs)))
        for policy in block.policies
    ]
    assert [(run.task, run.setup, run.policy) for run in runs] == planned[: len(runs)]


def test_unwritable_disk_returns_507(directory):
    with ServerProcess(directory, "--rehearse") as server:
        code = server.get_state()["run"]["code"]
        server.send_request("start", code)
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
        failed = server.send_request("tap", code, kind="place", id="the-only-tap")
        assert failed.status_code == 507
        assert "Not saved" in failed.json()["error"]
        assert server.get_state()["run"]["taps"] == []
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        saved = server.send_request("tap", code, kind="place", id="the-only-tap")
        assert len(saved.json()["run"]["taps"]) == 1


@pytest.mark.slow
def test_token_link_and_qr_code_survive_a_restart(directory, capsys):
    save_plan(directory, build_test_plan())
    with ServerProcess(directory, "--host", "127.0.0.2") as server:
        assert server.http.get("/api/state").status_code == 401
        assert server.http.get(server.link, follow_redirects=True).status_code == 200
        cookies = server.http.cookies
    segno.make_qr(server.link).terminal(compact=True)
    assert capsys.readouterr().out in server.output
    robot_link = directory / "sealed" / "robot-link"
    assert robot_link.read_text().split("token=")[1].strip() not in server.output
    assert robot_link.stat().st_mode & 0o077 == 0
    with ServerProcess(directory, "--host", "127.0.0.2") as server:
        server.http.cookies = cookies
        assert server.http.get("/api/state").status_code == 200


def test_default_host_is_loopback_and_the_station_is_locked(cli, directory, tmp_path):
    save_plan(directory, build_test_plan())
    with ServerProcess(directory) as server:
        assert server.link == f"http://127.0.0.1:{server.port}/"
        assert "Another server" in cli("station", "serve", directory, "--port", 0, status=2).stderr
        taken = cli(
            "station", "serve", tmp_path / "b", "--rehearse", "--port", server.port, status=2
        )
        assert "--port" in taken.stderr
        assert "--reason" in cli("station", "unblind", directory, input="", status=2).stderr
        assert not server.get_state()["unblinded"]
        cli("station", "unblind", directory, "--reason", "robot sold", input="")
        assert server.get_state()["unblinded"]


def test_rehearsal_does_not_modify_the_study(directory):
    save_plan(directory, build_test_plan(items=8))
    with ServerProcess(directory, "--rehearse") as server:
        state = server.send_request("start", server.get_state()["run"]["code"]).json()
    assert state["rehearsal"]
    assert state["run"]["task"] in ("Towels", "Spoons")
    assert "rehearsal-1" in server.output
    with open_study(directory) as study:
        assert study.log.entry_count == 1


def test_finished_rehearsal_can_be_repeated(directory):
    with ServerProcess(directory, "--rehearse") as server:
        while server.get_state()["phase"] != "done":
            code = server.start_run()
            server.send_request("end", code, cause="finish")
            server.send_request("confirm", code, items_moved=0, outcome="failure")
    with ServerProcess(directory, "--rehearse") as server:
        state = server.get_state()
    assert (state["phase"], state["runs_scored"], state["rehearsal"]) == ("load", 0, True)
