"""The routes, in this process."""

import json
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.station import BLINDED_NAMES
from support.write_station import build_upload

from robotally.station.app import create_app
from robotally.station.requests import MAX_REQUEST_BYTES
from robotally.station.robots import RemoteRobot
from robotally.storage.station.log import LogReader
from robotally.web.access import AccessRules

ROBOT = {"Authorization": "Bearer robot-token"}
OPERATOR = {"Authorization": "Bearer operator-token"}
JSON = {"Content-Type": "application/json"}
MSGPACK = {**ROBOT, "Content-Type": "application/msgpack"}
fuzz = settings(max_examples=300, suppress_health_check=list(HealthCheck))


def create_client(driver, host="127.0.0.1", name=None):
    access = AccessRules(host, "operator-token", "robot-token")
    app = create_app(driver.study, RemoteRobot(driver.study), access)
    return TestClient(app, base_url=f"http://{name or host}:8750")


@pytest.fixture
def client(driver):
    with create_client(driver) as test_client:
        yield test_client


def send_request(client, action, run, **fields):
    body = {"id": f"request-{time.monotonic_ns()}", "action": action, "run": run, **fields}
    return client.post("/api/requests", json=body)


def start_run(client):
    assignment = client.get("/robot/orders", headers=ROBOT).json()["run"]
    client.get("/robot/orders", params={"holds": assignment["ticket"]}, headers=ROBOT)
    assert send_request(client, "start", assignment["code"]).status_code == 200
    return assignment["code"]


def test_loopback_requires_only_the_robot_token(client):
    assert client.get("/").status_code == client.get("/api/state").status_code == 200
    for headers in ({}, OPERATOR, {"Authorization": "Bearer "}):
        assert client.get("/robot/orders", headers=headers).status_code == 401
    assert client.get("/robot/orders", headers=ROBOT).json()["run"]["policy"] in BLINDED_NAMES


def test_other_hosts_require_the_operator_token(driver):
    client = create_client(driver, "127.0.0.2")
    for path in ("/", "/console.js", "/api/state", "/?token=robot-token", "/?token=é"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers=ROBOT).status_code == 401
    assert send_request(client, "start", "any").status_code == 401
    assert client.get("/api/state", headers=OPERATOR).status_code == 200
    open_study = client.get("/?token=operator-token")
    assert (open_study.status_code, open_study.url.query) == (200, b"")
    assert "httponly" in open_study.history[0].headers["set-cookie"].lower()
    assert client.get("/api/state").status_code == 200
    assert client.get("/robot/orders").status_code == 401


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "0.0.0.0"])
@pytest.mark.parametrize(
    "foreign",
    [
        {"Host": "other.example:8750"},
        {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
    ],
)
def test_foreign_origin_or_host_is_rejected(driver, host, foreign):
    client = create_client(driver, host, host.replace("0.0.0.0", "127.0.0.2"))
    own = {"Origin": str(client.base_url).rstrip("/")}
    for path, token in {"/api/state": OPERATOR, "/robot/orders": ROBOT}.items():
        assert client.get(path, headers=token | own).status_code == 200
        assert client.get(path, headers=token | foreign).status_code == 403
    assert client.post("/api/requests", json={}, headers=OPERATOR | foreign).status_code == 403


def test_start_requires_the_robots_current_ticket(driver, client):
    code = client.get("/api/state").json()["run"]["code"]
    assert send_request(client, "start", code).json()["code"] == "robot_not_ready"
    ticket = client.get("/robot/orders", headers=ROBOT).json()["run"]["ticket"]
    assert send_request(client, "start", code).status_code == 409
    client.get("/robot/orders", params={"holds": ticket}, headers=ROBOT)
    assert client.get("/api/state").json()["robot"]["ready"]
    driver.clock.now += 5
    assert send_request(client, "start", code).status_code == 409
    start_run(client)
    driver.clock.now += 5
    assert client.get("/api/state").json()["robot"]["alarm"]


def test_operator_responses_do_not_depend_on_the_policy(create_driver):
    """With the policies swapped, the responses are byte-identical."""
    transcripts = []
    for policies in (["zebra=finland", "quokka=notebook"], ["quokka=notebook", "zebra=finland"]):
        driver = create_driver(policies=policies, budget=8)
        client, responses = create_client(driver), []
        while driver.study.phase != "done":
            code = start_run(client)
            driver.clock.now += 3
            latency = 300 if driver.study.open_run.policy == "zebra" else 3
            report = {"id": f"latency-{code}", "action": "latency", "run": code}
            client.post("/robot/requests", json=report | {"latency_ms": latency}, headers=ROBOT)
            responses += [
                send_request(client, "tap", code, kind="place", id=f"place-{code}"),
                send_request(client, "confirm", code, items_moved=1, outcome="failure"),
                send_request(client, "end", code, cause="finish"),
                send_request(client, "confirm", code, items_moved=1, outcome="failure"),
                send_request(
                    client, "correct", code, items_moved=2, outcome="failure", reason="recount"
                ),
                client.get("/robot/orders"),
                client.get("/sealed/robot-link"),
                client.get("/station.sqlite"),
                client.get("/openapi.json"),
            ]
        text = "".join(f"{r.status_code} {r.text}\n" for r in responses)
        transcripts.append(text.replace(str(driver.directory), ""))
    assert transcripts[0] == transcripts[1]
    assert '"phase":"done"' in transcripts[0]
    assert not any(secret in transcripts[0] for secret in BLINDED_NAMES)


def test_each_role_is_limited_to_its_actions(client):
    code = start_run(client)
    void = {"id": "request-1", "action": "void", "run": code, "reason": "I did badly"}
    assert client.post("/robot/requests", json=void, headers=ROBOT).status_code == 400
    assert send_request(client, "latency", code, latency_ms=1).status_code == 400


def test_request_limits(client, monkeypatch):
    def get_status(content, headers=JSON, path="/api/requests"):
        return client.post(path, content=content, headers=headers).status_code

    assert get_status(b" " * (MAX_REQUEST_BYTES + 1)) == 413
    assert get_status(iter([b" " * 1000] * 20)) == 413  # with no Content-Length
    assert get_status(b'{"a":' + b"[" * 16000) == 400
    assert get_status(b"{}", {"Content-Type": "text/plain"}) == 415
    assert get_status(b"\x91" * 100_000, MSGPACK, "/robot/trajectory") == 400
    monkeypatch.setattr("robotally.station.app.MAX_TRAJECTORY_BYTES", 1000)
    assert get_status(b"0" * 1001, MSGPACK, "/robot/trajectory") == 413


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
VALID = [
    {"action": "start"},
    {"action": "tap", "kind": "place"},
    {"action": "tap", "kind": "drop", "age_s": 0.5},
    {"action": "undo", "tap": "request-3"},
    {"action": "end", "cause": "finish"},
    {"action": "confirm", "items_moved": 2, "outcome": "timeout", "note": "n"},
    {"action": "correct", "items_moved": 3, "outcome": "success", "reason": "r"},
    {"action": "void", "reason": "r"},
    {"action": "latency", "latency_ms": 20},
]


def test_fuzzed_requests_leave_a_replayable_log(create_driver):
    driver = create_driver(budget=10_000)
    statuses = set()

    fields = st.sampled_from(sorted({"id", "run", "at", "policy"}.union(*VALID)))

    @fuzz
    @given(
        st.sampled_from(VALID),
        st.dictionaries(fields, values, max_size=1),
        st.sampled_from([0, 1, 50]),
        st.integers(0, 100),
        st.binary(max_size=3),
    )
    def post_request(valid, changes, seconds, offset, noise):
        study = driver.study
        if not study.history.runs or not (study.open_run or valid["action"] == "correct"):
            start_run(client)
        driver.clock.now += seconds
        request = {"id": f"request-{study.log.entry_count}", "run": study.history.last_run.code}
        text = json.dumps(request | valid | changes).encode()
        for body in (text[:offset] + noise + text[offset + 1 :], text):
            for path in ("/api/requests", "/robot/requests"):
                response = client.post(path, content=body, headers=JSON | ROBOT)
                statuses.add(response.status_code)
                json.loads(response.text, parse_constant=pytest.fail)
                assert not any(secret in response.text for secret in BLINDED_NAMES)

    with create_client(driver) as client:
        post_request()
    assert statuses == {200, 400, 409}
    with closing(LogReader(driver.directory)) as log:
        assert log.history == driver.study.history


def test_trajectory_is_validated_and_stored_once(driver, client):
    code = start_run(client)
    valid_upload = msgspec.to_builtins(
        build_upload(code, [0, 1], ee=np.eye(3)), builtin_types=[bytes]
    )
    (track,) = valid_upload["tracks"]

    def get_status(**changes):
        body = msgspec.msgpack.encode(valid_upload | changes)
        return client.post("/robot/trajectory", content=body, headers=MSGPACK).status_code

    for changes in (
        {"run": "../elsewhere"},
        {"samples": valid_upload["samples"][:-8]},
        {"samples": np.float64(5).tobytes() + valid_upload["samples"][8:]},
        {"tracks": [track | {"clocked": False}]},
        {"tracks": [track | {"widths": {"gripper": 3}}]},
        {"tracks": [track | {"rows": 2**62}]},
        {"tracks": [track | {"rows": 4 * 2, "widths": {}}]},
    ):
        assert get_status(**changes) == 409, changes
    assert get_status(policy="zebra") == 400
    assert not (driver.directory / "trajectories").exists()
    assert get_status() == get_status() == 200
    assert len(list(driver.directory.rglob("*.rtlog"))) == 1

    @fuzz
    @given(st.integers(0, 120), st.binary(max_size=4))
    def post_mutated_upload(offset, noise):
        body = msgspec.msgpack.encode(valid_upload)
        body = body[:offset] + noise + body[offset + 1 :]
        response = client.post("/robot/trajectory", content=body, headers=MSGPACK)
        assert response.status_code in (200, 400, 409)

    post_mutated_upload()


def test_operator_responses_do_not_depend_on_which_policy_is_eliminated(create_driver):
    transcripts = []
    for policies in (["zebra", "quokka", "okapi"], ["okapi", "zebra", "quokka"]):
        driver = create_driver(policies=policies, score="success", budget=60)
        client, responses = create_client(driver), []
        while driver.study.phase != "done":
            code = start_run(client)
            count = 0 if driver.study.open_run.policy == policies[0] else 3
            send_request(client, "end", code, cause="finish")
            outcome = "success" if count else "failure"
            responses.append(
                send_request(client, "confirm", code, items_moved=count, outcome=outcome)
            )
        assert driver.study.decision.list_survivors() == policies[1:]
        transcripts.append("".join(r.text for r in responses).replace(str(driver.directory), ""))
    assert transcripts[0] == transcripts[1]
