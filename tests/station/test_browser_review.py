"""The review screen and corrections, in Chromium."""

import threading
import time

from playwright.sync_api import expect
from support.diagnostics import find_diagnostic
from support.station import ServerProcess, build_commands, build_test_plan
from support.station_browser import wait_for_saved_taps

import robotally
from robotally.station.client import runs
from robotally.station.planning import save_plan


def test_per_item_taps_count_through_an_outage_of_the_page(open_page, directory):
    plan = build_test_plan(protocol="per-item", seconds_per_item=8, items=4, **build_commands())
    save_plan(directory, plan)
    page = open_page()
    with ServerProcess(directory) as server:
        page.goto(server.link)
        page.click("#start")
        page.click("#place", trial=True)
        started_at = time.monotonic() - server.get_state()["run"]["elapsed_s"]
        for time_s in (2, 7, 12):
            page.wait_for_timeout(max(0, 1000 * (started_at + time_s - time.monotonic())))
            assert page.inner_text("#clock") != "0:00"
            page.keyboard.press("Space")
            if time_s == 2:
                wait_for_saved_taps(page, server)
                page.context.set_offline(True)
        page.context.set_offline(False)
        assert len(wait_for_saved_taps(page, server)) == 3
        expect(page.locator("#review output")).to_have_text("3")
        expect(page.locator("#advice")).to_contain_text("stop the robot early")


def test_timeout_during_a_server_outage_offers_a_void(open_page, directory):
    save_plan(directory, build_test_plan(seconds_per_item=1, **build_commands()))
    with ServerProcess(directory) as server:
        server.start_run()
        server.stop_process(kill=True)
    time.sleep(3)
    page = open_page()
    with ServerProcess(directory) as server:
        page.goto(server.link)
        expect(page.locator("#advice")).to_contain_text("Void")
        expect(page.locator("#review [aria-pressed=true]")).to_have_count(0)
        expect(page.locator("#confirm")).to_be_disabled()


def test_review_edits_survive_a_reload_and_reach_the_report(cli, run_page, directory):
    page = run_page
    page.click("#finish")
    page.click("#review .more")
    page.click("#review [value=error]")
    page.click("#open-taps")
    page.fill("#note", "<i>gripper</i> hummed")
    page.reload()
    expect(page.locator("#review output")).to_have_text("1")
    page.click("#confirm")
    page.click("#open-runs")
    expect(page.locator("#recent li")).to_contain_text("1/8 Policy crashed")
    expect(page.locator("#recent li")).to_contain_text("<i>gripper</i> hummed")
    assert "hummed" in cli("station", "unblind", directory, "--reason", "test").stdout
    episodes = robotally.read(directory)
    assert episodes.table.select("outcome", "failure_mode").row(0) == ("failure", "policy crashed")
    result = robotally.success(episodes)
    assert list(find_diagnostic(result, "station_notes").values.values()) == [
        "<i>gripper</i> hummed"
    ]
    assert not any("harness" in diagnostic.message for diagnostic in result.diagnostics)


def test_correction_dialog_shows_a_rejection_and_edits_taps(open_page, server):
    code = server.start_run()
    for _ in range(7):
        server.send_request("tap", code, kind="place")
    server.send_request("end", code, cause="finish")
    server.send_request("confirm", code, items_moved=7, outcome="failure")
    page = open_page("phone")
    page.goto(server.link)
    page.click("#open-runs")
    page.click("#recent .correct")
    page.fill("#reason", "video")
    page.click("#amend-save")
    expect(page.locator("#amend-error")).to_contain_text("changes nothing")
    page.click("#amend .more")
    expect(page.locator("#amend [value=success]")).to_have_attribute("aria-pressed", "true")
    page.click("#amend summary")
    page.locator("#amend-taps button").first.click()
    for _ in range(2):
        page.fill("#tap-time", "0")
        page.click("#add-tap")
    page.click("#amend-save")
    expect(page.locator("#amend")).to_be_hidden()
    (run,) = server.get_state()["recent"]
    assert (run["items_moved"], run["outcome"], len(run["taps"])) == (8, "success", 8)
    assert [tap["time_s"] for tap in run["taps"][:2]] == [0, 0]


def test_reopened_study_says_that_the_client_has_exited(open_page, directory):
    save_plan(directory, build_test_plan(policies=["zebra"], budget=1))
    page = open_page()
    with ServerProcess(directory) as server:
        client = threading.Thread(target=lambda: list(runs(directory)), daemon=True)
        client.start()
        code = server.start_run()
        page.goto(server.link)
        page.click("#confirm")
        client.join(30)
        server.send_request("void", code, reason="loose camera")
        expect(page.locator("#robot")).to_contain_text("client exited")
        expect(page.locator("#start")).to_be_disabled()
