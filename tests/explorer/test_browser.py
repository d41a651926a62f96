"""The page in Chromium, against the real server."""

import polars as pl
import pytest
from playwright.sync_api import expect
from support.explorer import start_server, write_video

import robotally

MARKUP = "<img src=x onerror=alert(1)>"
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True},
}
READ_BRIGHTNESS = """(video) => {
  const context = new OffscreenCanvas(8, 8).getContext("2d");
  context.drawImage(video, 0, 0);
  return context.getImageData(4, 4, 1, 1).data[0];
}"""

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Six episodes of 2 s. The first three share a video, in which each has its own brightness."""
    directory = tmp_path_factory.mktemp("explorer")
    write_video(directory / "shared.mp4", [level for level in (40, 120, 200) for _ in range(40)])
    (directory / "damaged.mp4").write_bytes((directory / "shared.mp4").read_bytes()[:200])
    videos = [f"shared.mp4#t={2 * n},{2 * n + 2}" for n in range(3)]
    videos += ["absent.mp4", "damaged.mp4", None]
    steps = pl.DataFrame(
        {"episode": n, "t": step / 20, "x": step * (n + 1) / 200, "y": 0.0, "z": 0.1}
        | {"policy": "walrus", "task": f"z{MARKUP}" if n > 2 else "reach", "video": video}
        for n, video in enumerate(videos)
        for step in range(40)
    )
    steps.write_parquet(directory / "steps.parquet")
    with start_server("steps.parquet", cwd=directory) as (_, url):
        yield url, directory


@pytest.fixture
def open_page(browser, server):
    contexts, problems = [], []

    def record_console_message(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def create_page(query="", screen="desktop", **options):
        contexts.append(context := browser.new_context(**SCREENS[screen], **options))
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", record_console_message)
        context.on(
            "request", lambda r: r.url.startswith((server[0], "data:")) or problems.append(r.url)
        )
        page = context.new_page()
        page.goto(server[0] + query)
        wait_until_idle(page)
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert not problems


def wait_until_idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def wait_for_video_time(page, seconds):
    video = page.locator("video").first
    expect(video).to_have_js_property("currentTime", seconds)
    expect(video).to_have_js_property("seeking", False)
    return video.evaluate(READ_BRIGHTNESS)


def test_touch_leads_from_a_filter_to_an_episode(open_page):
    page = open_page(screen="phone", color_scheme="dark")
    page.get_by_role("button", name="Task").tap()
    page.get_by_role("dialog").get_by_text(MARKUP).tap()
    page.get_by_role("button", name="Apply").tap()
    expect(page.locator("#counts")).to_contain_text("3 of 6 episodes")
    assert "is.task=" in page.url
    page.reload()
    page.locator("#episodes tbody tr").first.tap()
    expect(page.locator("#panes")).to_contain_text("Episode 3")
    expect(page.locator("#panes")).to_contain_text("The video file does not exist.")
    page.locator(".chart.seekable").first.tap()
    assert 0.5 < float(page.input_value("#cursor")) < 1.5
    expect(page.locator("figcaption").first).to_contain_text("0.4")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.go_back()
    expect(page.locator("#counts")).to_be_visible()


def test_video_follows_the_cursor_within_its_episode(open_page):
    page = open_page("?episode=1&compare=4")
    assert wait_for_video_time(page, 2.005) == pytest.approx(120, abs=10)
    expect(page.locator("#panes article").nth(1)).to_contain_text("cannot play the video")
    expect(page.locator("figcaption").first).to_contain_text("Speed")
    page.keyboard.press("Shift+ArrowRight")
    assert wait_for_video_time(page, 3.005) == pytest.approx(120, abs=10)
    assert page.locator("figcaption").first.locator("span").all_inner_texts() == ["0.2", "0.5"]
    page.keyboard.press("Space")
    expect(page.locator("#time")).to_have_text("1.95 s")
    assert wait_for_video_time(page, 3.955) == pytest.approx(120, abs=10)


def test_keys_label_the_episode_that_they_open(open_page, server):
    page = open_page("?is.outcome=unlabelled")
    page.keyboard.type("j\n")
    expect(page.locator("#panes")).to_contain_text("Episode 0")
    page.keyboard.type("sjfmslipped off\nr0,25\njtnjust fine\nr7\n")
    wait_until_idle(page)
    expect(page.locator("#save-error")).to_contain_text("score “7” of episode 2")
    episodes = robotally.read(server[1] / "steps.parquet", labels=server[1] / "steps.rtlabels")
    assert episodes.table.select("outcome", "score", "failure_mode", "note").rows()[:4] == [
        ("success", None, None, None),
        ("failure", 0.25, "slipped off", None),
        ("timeout", None, None, "just fine"),
        ("unlabelled", None, None, None),
    ]
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(page.locator("#counts")).to_contain_text("3 of 6 episodes")
    page.locator("#episodes a").first.click()
    expect(page.locator("#panes")).to_contain_text("Episode 3")
    page.context.set_offline(True)
    page.keyboard.press("s")
    expect(page.locator("#save-status")).to_have_text("Not saved")
    expect(page.locator("#outcomes [aria-pressed=true]")).to_have_count(0)
