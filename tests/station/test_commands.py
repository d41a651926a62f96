"""A robot that is controlled by start and stop commands."""

import shutil
import signal
import subprocess

import psutil
import pytest
from support.station import (
    BLINDED_NAMES,
    PolicyScript,
    ServerProcess,
    build_commands,
    build_test_plan,
    wait_until,
)

from robotally.station.commands import CommandRobot
from robotally.station.planning import save_plan
from robotally.station.requests import VoidRequest
from robotally.station.study import open_study
from robotally.storage.station.sealed import read_process_record, write_process_record


def build_print_code(word, then="pass"):
    return f"import sys, time; print('{word}', *sys.argv[1:], flush=True); {then}"


def read_command_log(directory):
    log = directory / "sealed" / "commands.log"
    return log.read_text().splitlines() if log.exists() else []


def sync_until(robot, condition):
    wait_until(lambda: robot.sync_state() or condition())


@pytest.fixture
def create_robot(create_driver):
    def create_instance(start, stop):
        driver = create_driver(**build_commands(start, stop))
        return driver, CommandRobot(driver.study)

    return create_instance


@pytest.mark.parametrize("then", ["pass", "time.sleep(60)"])
def test_timer_runs_the_stop_command(create_robot, then):
    driver, robot = create_robot(build_print_code("start", then), build_print_code("stop"))
    run = driver.start_run()
    sync_until(robot, lambda: read_command_log(driver.directory))
    assert robot.get_status().message == "Robot running"
    driver.advance_clock(91)
    sync_until(robot, lambda: robot.get_status().ready)
    assert read_command_log(driver.directory) == [
        f"{word} {run.policy} {run.code}" for word in ("start", "stop")
    ]
    assert (run.end.cause, robot.get_status().alarm) == ("timer", False)


def test_failing_commands_end_the_run_and_raise_an_alarm(create_robot):
    driver, robot = create_robot(
        build_print_code("start", "sys.exit(3)"), "import sys; sys.exit(sys.argv[1])"
    )
    run = driver.start_run()
    sync_until(robot, lambda: robot.get_status().can_retry_stop)
    assert run.end.cause == "robot_error"
    assert (robot.get_status().alarm, robot.get_status().ready) == (True, False)
    assert run.policy not in robot.get_status().message


def test_hanging_stop_command_times_out(create_robot):
    driver, robot = create_robot("pass", build_print_code("stop", "time.sleep(60)"))
    driver.start_run()
    robot.sync_state()
    driver.advance_clock(91)
    sync_until(robot, lambda: read_command_log(driver.directory))
    assert not robot.get_status().ready
    driver.advance_clock(31)
    sync_until(robot, lambda: robot.get_status().alarm)


def test_robot_is_stopped_and_not_restarted_after_a_crash(create_robot):
    driver, _ = create_robot(build_print_code("start"), build_print_code("stop"))
    run = driver.start_run()
    driver.reopen_study()
    robot = CommandRobot(driver.study)
    robot.sync_state()
    driver.advance_clock(91)
    sync_until(robot, lambda: robot.get_status().ready)
    assert read_command_log(driver.directory) == [f"stop {run.policy} {run.code}"]


def test_placeholder_is_one_argument_without_a_shell(create_driver):
    name = "a; $(touch x) {run}"
    driver = create_driver(policies=[name], **build_commands("import sys; print(sys.argv[1])"))
    robot = CommandRobot(driver.study)
    driver.start_run()
    sync_until(robot, lambda: read_command_log(driver.directory))
    robot.close()
    assert read_command_log(driver.directory) == [name]


@pytest.mark.parametrize(
    "signal_number",
    [
        signal.SIGINT,
        pytest.param(signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
def test_server_shutdown_stops_the_robot(directory, signal_number):
    save_plan(
        directory,
        build_test_plan(
            **build_commands(build_print_code("start", "time.sleep(60)"), build_print_code("stop"))
        ),
    )
    with ServerProcess(directory) as server:
        server.start_run()
        wait_until(lambda: read_command_log(directory))
        server.process.send_signal(signal_number)
    assert server.process.returncode == 0
    assert [line.split()[0] for line in read_command_log(directory)] == ["start", "stop"]
    assert not any(secret in server.output for secret in BLINDED_NAMES)
    assert sorted(file.name for file in directory.iterdir()) == ["sealed", "station.sqlite"]
    with open_study(directory) as study:
        assert study.open_run.end.cause == "shutdown"


def test_missing_executable_is_rejected_at_startup(cli, directory):
    save_plan(
        directory, build_test_plan(start=["no-such-program {policy}"], stop=["no-such-program"])
    )
    assert "not found" in cli("station", "serve", directory, "--port", 0, status=2).stderr


LAUNCHES = {
    "child": "POLICY",
    "orphan": "POLICY &",
    "daemon": "setsid POLICY &",
    "orphan_without_environment": "env -i POLICY &",
    "new_session_without_environment": "env -i setsid -w POLICY",
}


@pytest.fixture
def unrelated_process():
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("launch", LAUNCHES)
def test_whole_process_tree_ends_before_the_robot_is_ready(
    create_driver, tmp_path, unrelated_process, launch
):
    with PolicyScript(tmp_path, LAUNCHES[launch]) as script:
        driver = create_driver(**script.commands)
        robot = CommandRobot(driver.study)
        driver.start_run()
        sync_until(robot, script.find_live_policies)
        driver.send_request("end", cause="finish")
        sync_until(robot, lambda: robot.get_status().ready)
        assert script.find_live_policies() == []
    assert unrelated_process.poll() is None
    assert read_process_record(driver.directory) is None


def test_policy_that_ignores_sigterm_blocks_start_until_it_is_killed(directory, tmp_path):
    with PolicyScript(tmp_path, setup="signal.signal(signal.SIGTERM, signal.SIG_IGN)") as script:
        save_plan(directory, build_test_plan(**script.commands))
        with ServerProcess(directory) as server:
            code = server.start_run()
            wait_until(script.find_live_policies)
            server.send_request("end", code, cause="safety_stop")
            state = server.send_request("confirm", code, items_moved=0, outcome="failure").json()
            rejection = server.send_request("start", state["run"]["code"]).json()
            assert rejection["code"] == "robot_not_ready"
            assert script.find_live_policies()
            wait_until(lambda: server.get_state()["robot"]["ready"])
            assert script.find_live_policies() == []


def test_unkillable_process_raises_an_alarm(create_driver, tmp_path, monkeypatch):
    def deny_signal(process):
        raise psutil.AccessDenied(process.pid)

    with PolicyScript(tmp_path) as script:
        driver = create_driver(**script.commands)
        robot = CommandRobot(driver.study)
        driver.start_run()
        sync_until(robot, script.find_live_policies)
        driver.send_request("end", cause="finish")
        with monkeypatch.context() as patch:
            patch.setattr(psutil.Process, "terminate", deny_signal)
            patch.setattr(psutil.Process, "kill", deny_signal)
            sync_until(robot, lambda: driver.advance_clock(0.5) or robot.get_status().alarm)
            robot.close()
            assert not robot.get_status().ready
        sync_until(robot, lambda: robot.get_status().ready)
        assert script.find_live_policies() == []


@pytest.mark.parametrize(
    "launch",
    [
        "child",
        pytest.param("daemon", marks=pytest.mark.slow),
        pytest.param("orphan_without_environment", marks=pytest.mark.slow),
    ],
)
def test_restarted_server_ends_the_old_start_command(directory, tmp_path, launch):
    with PolicyScript(tmp_path, LAUNCHES[launch]) as script:
        save_plan(directory, build_test_plan(**script.commands))
        with ServerProcess(directory) as server:
            code = server.start_run()
            (policy,) = wait_until(script.find_live_policies)
            if launch == "orphan_without_environment":  # only its recorded identity proves it
                identity = (policy.pid, policy.create_time())
                wait_until(lambda: identity in read_process_record(directory).processes)
            server.stop_process(kill=True)
        if launch == "daemon":  # the run is closed while no server is running
            with open_study(directory) as study:
                study.submit_request(VoidRequest(id="void-request", run=code, reason="crash"))
        assert script.find_live_policies() == [policy]
        with ServerProcess(directory) as server:
            server.send_request("end", code, cause="finish")
            wait_until(lambda: server.get_state()["robot"]["ready"])
            assert script.find_live_policies() == []


def test_reused_pid_is_not_signalled(create_robot, unrelated_process):
    driver, robot = create_robot("pass", "import sys; sys.exit(1)")
    driver.start_run()
    robot.sync_state()
    robot.close()
    record = read_process_record(driver.directory)
    process = psutil.Process(unrelated_process.pid)
    record.processes = {(process.pid, process.create_time() - 1)}
    write_process_record(driver.directory, record)
    CommandRobot(driver.study).close()
    assert unrelated_process.poll() is None


@pytest.mark.slow
def test_copy_of_a_running_station_leaves_its_processes(directory, tmp_path):
    with PolicyScript(tmp_path) as script:
        save_plan(directory, build_test_plan(**script.commands))
        with ServerProcess(directory) as server:
            server.start_run()
            wait_until(script.find_live_policies)
            ignore = shutil.ignore_patterns(".robotally-*")
            with open_study(shutil.copytree(directory, tmp_path / "copy", ignore=ignore)) as copy:
                CommandRobot(copy).close()
            assert script.find_live_policies()
        assert script.find_live_policies() == []
