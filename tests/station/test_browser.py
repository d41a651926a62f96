"""The console in Chromium."""

import csv
import resource
import time

import pytest
from playwright.sync_api import expect
from support.station import BLINDED_NAMES, ServerProcess, build_commands
from support.station_browser import FIND_CLIPPED, wait_for_saved_taps

from robotally.station.study import open_study


@pytest.mark.parametrize("screen", ["phone", pytest.param("desktop", marks=pytest.mark.slow)])
def test_full_study_matches_the_equivalent_spreadsheet(cli, open_page, tmp_path, screen):
    directory, task = tmp_path / "study", "<b>Towels</b>"
    ran = tmp_path / "ran.txt"
    start = f"import sys; print(*sys.argv[1:], file=open('{ran}', 'a'))"
    commands = [f"--{name}={command}" for name, (command,) in build_commands(start).items()]
    cli(
        "station", "new", directory, "--policy", "zebra=finland", "--policy", "quokka=notebook",
        "--task", task, "--items", 2, "--factor", "tote_side=left,right", "--budget", 2,
        "--seconds-per-item", 5, *commands,
    )  # fmt: skip
    page, sheet, events, outputs, urls = open_page(screen), [], [], [], []
    page.on("request", lambda request: urls.append(request.url))
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def check_screen(section):
        expect(page.locator(f"#{section}")).to_be_visible()
        expect(page.locator("main")).not_to_have_class("locked")
        assert page.evaluate(FIND_CLIPPED) == []
        outputs.append(page.content())

    def press_button(button):
        """The phone is tapped; the desktop is operated from the keyboard."""
        if screen == "phone":
            return page.tap(f"#{button}")
        page.click(f"#{button}", trial=True)
        keys = {"drop": "d", "assist": "a", "undo": "u", "finish": "f", "safety": "s"}
        return page.keyboard.press(keys.get(button, "Space"))

    def perform_run(presses, moved, outcome):
        check_screen("load")
        expect(page.locator("#load h1")).to_have_text(f"Load 2 ×{task}")
        press_button("start")
        check_screen("run")
        for button in presses:
            press_button(button)
        check_screen("review")
        run_state = server.get_state()["run"]
        if outcome is None:
            page.click("#void")
            page.fill("#reason", "tote slipped")
            return page.click("#amend-save")
        seconds = run_state["end"]["time_s"]
        sheet.append(
            [run_state["code"], task, 2, moved, outcome, seconds, 10, presses.count("assist")]
        )
        events.extend([run_state["code"], tap["time_s"], tap["kind"]] for tap in run_state["taps"])
        return press_button("confirm")

    with ServerProcess(directory) as server:
        page.goto(server.link)
        expect(page.locator("footer")).to_contain_text("not an emergency stop")
        perform_run(["place", "drop", "undo", "assist", "place", "place"], 2, "success")
        perform_run(["finish"], 0, None)
        perform_run(["place"], 1, "timeout")
        assert page.evaluate("tones.filter((hertz) => hertz === 988).length") == 3 + 2
        perform_run(["drop", "safety"], 0, "safety_stop")
        perform_run(
            ["place", "finish"], 1, "safety_stop"
        )  # confirmed as failed, and corrected below
        check_screen("done")
        page.click("#open-runs")
        page.locator("#recent .correct").first.click()
        page.click("#amend [value=safety_stop]")
        page.fill("#reason", "it hit the tote")
        page.click("#amend-save")
        expect(page.locator("#recent li").first).to_contain_text("corrected")
        outputs += [page.content(), cli("station", "status", directory).stdout]
        page.goto("about:blank")
    assert errors == []
    outputs += [server.output, cli("report", directory, "-o", tmp_path / "r.html", status=2).stderr]
    assert not any(secret in text for secret in BLINDED_NAMES for text in outputs)
    assert all(url.startswith(server.url) for url in urls)
    assert [kind for *_, kind in events] == ["place", "assist", "place", "place", "drop", "place"]

    # The robot's own record says which policy really ran.
    policies = {code: policy for policy, code in map(str.split, ran.read_text().splitlines())}
    serving = {"zebra": "finland", "quokka": "notebook"}
    header = "model,serving,episode,object,items_total,items_moved,outcome,duration_s,"
    header += "time_limit_s,assists"
    with (tmp_path / "runs.csv").open("w") as runs, (tmp_path / "events.csv").open("w") as taps:
        rows = [[policies[row[0]], serving[policies[row[0]]], *row] for row in sheet]
        csv.writer(runs).writerows([header.split(","), *rows])
        csv.writer(taps).writerows([["episode", "time_s", "kind"], *events])
    cli("station", "unblind", directory)
    for analysis in ("throughput", "items"):
        typed = cli(analysis, tmp_path / "runs.csv", "--events", tmp_path / "events.csv", "--json")
        assert cli(analysis, directory, "--json").json["tables"] == typed.json["tables"]

    cli("report", directory, "-o", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    for text in ("zebra", "tote slipped", "it hit the tote", "Unblinded on"):
        expect(page.locator("body")).to_contain_text(text)


def test_taps_survive_network_failure_and_reload(run_page, server):
    run_page.route("**/api/requests", lambda route: route.abort())
    before = server.get_state()["run"]["elapsed_s"]
    run_page.click("#place")
    run_page.click("#drop")
    run_page.click("#undo")
    run_page.click("#place")
    after = server.get_state()["run"]["elapsed_s"]
    expect(run_page.locator("#alarm")).to_contain_text("4 presses")
    assert run_page.evaluate(FIND_CLIPPED) == []
    run_page.reload()
    expect(run_page.locator("#tally")).to_have_text("2 of 8 placed")
    time.sleep(2)
    assert server.get_state()["run"]["taps"] == []
    run_page.unroute("**/api/requests")
    taps = wait_for_saved_taps(run_page, server)
    assert [tap["kind"] for tap in taps] == ["place", "place"]
    assert all(before - 0.5 < tap["time_s"] < after for tap in taps)
    expect(run_page.locator("#alarm")).to_be_hidden()


@pytest.mark.slow
def test_lost_response_and_second_tab_do_not_duplicate_a_tap(run_page, server):
    delivered = []

    def drop_response(route):
        delivered.append(route.fetch().status)
        route.abort()

    run_page.route("**/api/requests", drop_response)
    run_page.click("#place")
    second = run_page.context.new_page()
    second.goto(server.link)
    expect(second.locator("#tally")).to_have_text("1 of 8 placed")
    while len(delivered) < 3:
        run_page.wait_for_timeout(100)
    run_page.unroute_all(behavior="wait")
    second.click("#drop")
    assert [tap["kind"] for tap in wait_for_saved_taps(second, server)] == ["place", "drop"]
    expect(run_page.locator("#tally")).to_have_text("1 of 8 placed · 1 dropped")


@pytest.mark.slow
def test_timer_ignores_the_browser_clock(run_page, server):
    run_page.clock.set_system_time(0)
    run_page.reload()
    before = server.get_state()["run"]["elapsed_s"]
    run_page.click("#place")
    (tap,) = wait_for_saved_taps(run_page, server)
    minutes, seconds = map(int, run_page.inner_text("#clock").split(":"))
    after = server.get_state()["run"]["elapsed_s"]
    assert before - 0.5 <= tap["time_s"] <= after
    assert 240 - after - 1 <= 60 * minutes + seconds <= 240 - before + 1


def test_full_disk_raises_an_alarm_and_still_stops_the_robot(run_page, server, directory):
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    run_page.click("#place")
    expect(run_page.locator("#alarm")).to_contain_text("Not saved")
    run_page.click("#safety")
    while server.get_state()["robot"]["message"] == "Robot running":
        run_page.wait_for_timeout(50)
        assert server.get_state()["run"]["elapsed_s"] < 30
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    expect(run_page.locator("#ended")).to_contain_text("Safety stop")
    assert len(wait_for_saved_taps(run_page, server)) == 1
    expect(run_page.locator("#alarm")).to_be_hidden()


@pytest.mark.slow
def test_pedal_binding_persists_and_ignores_auto_repeat(run_page, server):
    run_page.click("#open-keys")
    run_page.click("[data-action=main]")
    run_page.keyboard.press("PageDown")
    run_page.reload()
    expect(run_page.locator("#run")).to_be_visible()
    for _ in range(4):
        run_page.keyboard.down("PageDown")
    run_page.keyboard.up("PageDown")
    assert [tap["kind"] for tap in wait_for_saved_taps(run_page, server)] == ["place"]


def test_rehearsal_with_token_link_at_phone_size(open_page, directory):
    page = open_page("phone")
    with ServerProcess(directory, "--rehearse", "--host", "127.0.0.2") as server:
        page.goto(server.link)
        assert "token" not in page.url
        page.tap("#start")
        expect(page.locator("#scene circle")).to_have_count(3)
        first = page.locator("#scene circle").first
        expect(first).not_to_have_attribute("transform", "translate(40 70)")
        assert page.evaluate(FIND_CLIPPED) == []
        for button in ("place", "finish", "confirm"):
            page.tap(f"#{button}")
        expect(page.locator("#load")).to_be_visible()
    with open_study(directory) as study:
        assert study.history.last_run.result.items_moved == 1
