"""Fixtures that open the station's console in Chromium."""

import pytest
from playwright.sync_api import expect
from support.station import ServerProcess, build_commands, build_test_plan

from robotally.station.planning import save_plan

SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
    "desktop": {"viewport": {"width": 1280, "height": 720}},
}
RECORD_TONES = """
window.tones = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) {
  tones.push(this.frequency.value);
  start.call(this, at);
};
"""
FIND_CLIPPED = """() => [...document.querySelectorAll("main button, h1, #clock, footer, dd")]
  .filter((element) => {
    const box = element.getBoundingClientRect();
    const on = document.elementFromPoint(box.x + box.width / 2, box.bottom - 3);
    const cut = box.right > innerWidth || element.scrollWidth > element.clientWidth + 1;
    return box.height && (cut || !element.contains(on));
  })
  .map((element) => element.id || element.textContent)"""

expect.set_options(timeout=20_000)


@pytest.fixture
def open_page(browser):
    contexts, errors = [], []

    def create_page(screen="desktop"):
        contexts.append(browser.new_context(**SCREENS[screen]))
        contexts[-1].on("weberror", lambda error: errors.append(error.error))
        contexts[-1].add_init_script(RECORD_TONES)
        return contexts[-1].new_page()

    yield create_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def server(directory):
    save_plan(directory, build_test_plan(items=8, **build_commands()))
    with ServerProcess(directory) as started:
        yield started


@pytest.fixture
def run_page(open_page, server):
    page = open_page("phone")
    page.goto(server.link)
    page.click("#start")
    expect(page.locator("#place")).to_be_enabled()
    expect(page.locator("#run")).to_be_visible()
    page.click("#place", trial=True)
    return page


def wait_for_saved_taps(page, server):
    page.wait_for_function("() => !Object.keys(localStorage).some((key) => / \\w{24}$/.test(key))")
    return server.get_state()["run"]["taps"]
