"""The console never moves the robot unless the operator means to."""

import pytest
from playwright.sync_api import expect
from support.station import ServerProcess, build_commands, build_test_plan

from robotally.station.planning import save_plan


def press_tab_until(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def test_failed_stop_command_disables_start_until_a_retry_succeeds(open_page, directory, tmp_path):
    flag = tmp_path / "stop-works"
    save_plan(directory, build_test_plan(start=["true {policy}"], stop=[f"test -e {flag}"]))
    page = open_page("phone")
    with ServerProcess(directory) as server:
        page.goto(server.link)
        for button in ("start", "safety", "confirm"):
            page.tap(f"#{button}")
        expect(page.locator("#load")).to_be_visible()
        page.tap("#retry-stop")
        expect(page.locator("main")).not_to_have_class("locked")
        expect(page.locator("#start")).to_be_disabled()
    assert "stop command failed" in server.output
    with ServerProcess(directory, port=server.port) as server:
        page.reload()
        expect(page.locator("#retry-stop")).to_be_visible()
        expect(page.locator("#start")).to_be_disabled()
        flag.touch()
        page.tap("#retry-stop")
        expect(page.locator("#start")).to_be_enabled()
        expect(page.locator("#alarm")).to_be_hidden()


@pytest.mark.parametrize("key", ["Space", pytest.param("Enter", marks=pytest.mark.slow)])
def test_key_activates_the_focused_button_and_not_the_main_button(open_page, server, key):
    page = open_page()
    page.goto(server.link)
    expect(page.locator("#start")).to_be_enabled()
    press_tab_until(page, "#open-runs")
    page.keyboard.press(key)
    expect(page.locator("#runs")).to_be_visible()
    page.keyboard.press("Escape")
    assert server.get_state()["phase"] == "load"

    # After a click, the key belongs to the main button again.
    page.click("#open-runs")
    page.click("#runs .title button")
    page.keyboard.press(key)
    page.click("#place")
    page.click("#finish")
    expect(page.locator("#confirm")).to_be_enabled()

    press_tab_until(page, "#review .less")
    for _ in range(2):  # the first press disables the focused button
        page.keyboard.press(key)
        page.wait_for_timeout(100)
    press_tab_until(page, "#review [value=error]")
    page.keyboard.press(key)
    expect(page.locator("#review [value=error]")).to_have_attribute("aria-pressed", "true")
    press_tab_until(page, "#void")
    page.keyboard.press(key)
    expect(page.locator("#amend")).to_be_visible()
    assert server.get_state()["phase"] == "review"


@pytest.mark.parametrize("screen", ["desktop", pytest.param("phone", marks=pytest.mark.slow)])
def test_presses_after_the_timer_neither_confirm_nor_start(open_page, directory, screen):
    save_plan(directory, build_test_plan(seconds_per_item=1, **build_commands()))
    page = open_page(screen)

    def press_repeatedly(selector, first_delay_ms):
        """Keep pressing for longer than any lockout."""
        box = page.locator(selector).bounding_box()
        for delay_ms in (first_delay_ms, *[300] * 11):
            page.wait_for_timeout(delay_ms)
            if screen == "phone":
                page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            else:
                page.keyboard.press("Space")

    with ServerProcess(directory) as server:
        page.goto(server.link)
        page.click("#start")
        page.wait_for_function("() => !document.getElementById('review').hidden")
        press_repeatedly("#confirm", 1000)
        assert server.get_state()["phase"] == "review"
        page.click("#confirm")
        page.wait_for_function("() => !document.getElementById('load').hidden")
        press_repeatedly("#start", 0)
        assert server.get_state()["phase"] == "load"
        expect(page.locator("#start")).to_be_enabled()
