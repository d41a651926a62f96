"""The client on another network stack. Both namespaces are private to the test."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.station import ServerProcess, build_test_plan, wait_until

import robotally
from robotally.station.planning import save_plan
from robotally.station.study import open_study

SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"
CLIENT = """
import sys, time
from robotally_client.station import runs

print("isolated", flush=True)
for run in runs(input()):
    with run:
        run.event("place")
        while run.going:
            run.step(ee=[run.elapsed, 0, 0])
            time.sleep(0.02)
        print(run.policy, flush=True)
assert "robotally" not in sys.modules
"""


def run_ip(arguments, pid=None):
    prefix = ["nsenter", "--net", "--target", str(pid)] if pid else []
    subprocess.run([*prefix, "ip", *arguments.split()], check=True)


def run_study_in_namespaces(directory):
    os.unshare(os.CLONE_NEWNET)  # applies to this thread and to the processes that it starts
    command = ["unshare", "--net", sys.executable, "-c", CLIENT]
    client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        assert client.stdout.readline() == "isolated\n"
        run_ip(f"link add station type veth peer name robot netns {client.pid}")
        for device, address, pid in (
            ("station", SERVER_ADDRESS, None),
            ("robot", CLIENT_ADDRESS, client.pid),
        ):
            run_ip(f"address add {address}/30 dev {device}", pid)
            run_ip(f"link set {device} up", pid)
        run_ip("link set lo up")
        with ServerProcess(directory, "--host", SERVER_ADDRESS) as server:
            server.http.get(server.link)
            print((directory / "sealed" / "robot-link").read_text(), file=client.stdin, flush=True)
            policies = []
            for is_disconnected in (False, True):
                code = server.start_run()
                wait_until(lambda: server.get_state()["run"]["taps"])
                if is_disconnected:
                    run_ip("link set robot down", client.pid)
                    wait_until(lambda: server.get_state()["robot"]["alarm"])
                else:
                    server.send_request("end", code, cause="finish")
                policies.append(client.stdout.readline().strip())  # the client has stopped
                run_ip("link set robot up", client.pid)
                wait_until(lambda: server.get_state()["phase"] == "review")
                server.send_request("confirm", code, items_moved=1, outcome="failure")
            assert client.wait(60) == 0
        return policies
    finally:
        client.kill()
        client.communicate()


@pytest.mark.slow
def test_client_in_another_network_namespace(tmp_path):
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("network namespaces need iproute2 and CAP_SYS_ADMIN")
    directory = tmp_path / "study"
    save_plan(directory, build_test_plan(budget=1, seconds_per_item=3))
    with ThreadPoolExecutor(1) as executor:
        policies = executor.submit(run_study_in_namespaces, directory).result()
    with open_study(directory) as study:
        study.record_unblinding("")
    episodes = robotally.read(directory)
    assert episodes.table.sort("order")["policy"].to_list() == policies
    assert episodes.events.height == 2
    assert sum(len(rows) for _, rows, _ in episodes.iter_batches(["ee"])) == 2
