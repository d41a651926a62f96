"""Stages, scores and failure modes."""

import polars as pl
import pytest
from playwright.sync_api import expect
from support.diagnostics import raises_input_error
from support.station import ServerProcess, build_commands, build_test_plan
from support.station_browser import FIND_CLIPPED

import robotally
from robotally.station.planning import save_plan

STAGES = ["Reached", "Grasped", "Lifted", "Inserted"]
FAILURE_MODES = ["Missed grasp", "Slipped", "Froze"]


def read_results(cli, directory, *columns):
    cli("station", "unblind", directory, "--reason", "test")
    table = robotally.read(directory).table.cast({"score": pl.Float64})
    return table.sort("order").select(columns).rows()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"stages": STAGES, "max_score": 5}, "conflicting_rubrics"),
        ({"stages": ["Lift", "lift "]}, "duplicate_name"),
        ({"max_score": 11}, "invalid_plan"),
        ({"max_score": 5, "score": "uph"}, "score_needs_items"),
        ({"score": "score"}, "score_needs_rubric"),
        ({"stages": STAGES, "factors": ["stage=a,b"]}, "reserved_factor_name"),
    ],
)
def test_invalid_rubric_is_rejected(options, code):
    with raises_input_error(code):
        build_test_plan(**options)


def test_invalid_results_are_rejected(create_driver):
    driver = create_driver(stages=STAGES, failure_modes=FAILURE_MODES)
    driver.start_run()
    with raises_input_error("wrong_tap_kind"):
        driver.send_request("tap", kind="place")
    driver.send_request("end", cause="finish")
    for code, fields in [
        ("wrong_count_field", {}),
        ("wrong_count_field", {"items_moved": 1}),
        ("count_out_of_range", {"points": 5}),
        ("incomplete_success", {"points": 3, "outcome": "success"}),
        ("unknown_failure_mode", {"points": 3, "failure_mode": "Gremlins"}),
        ("failure_mode_of_success", {"points": 4, "outcome": "success", "failure_mode": "Froze"}),
    ]:
        with raises_input_error(code):
            driver.send_request("confirm", **{"outcome": "failure"} | fields)


@pytest.mark.parametrize(("protocol", "expected_s"), [("v1.0", 40), ("per-item", 17)])
def test_each_stage_counts_as_an_item_for_the_timer(create_driver, protocol, expected_s):
    driver = create_driver(stages=STAGES, protocol=protocol, seconds_per_item=10)
    run = driver.start_run()
    driver.advance_clock(7)
    driver.send_request("tap", kind="stage")
    driver.advance_clock(100)
    assert run.end.time_s == expected_s


def test_score_decides_between_policies_that_never_succeed(create_driver):
    driver = create_driver(max_score=5)
    while driver.study.phase != "done":
        run = driver.start_run()
        driver.send_request("end", cause="finish")
        points = 3 * (run.policy == "zebra") + run.block % 2
        driver.send_request("confirm", points=points, outcome="failure")
    (test,) = driver.study.decision.get_tests().values()
    assert (test.state, test.difference) == ("a", pytest.approx(0.6))
    assert test.pairs < 40
    driver.study.record_unblinding("")
    result = robotally.compare(driver.directory, policies=["zebra", "quokka"])
    (row,) = result["comparison"].to_dicts()
    assert (row["verdict"], row["pairs"], row["p"]) == ("a", test.pairs, test.p)


def test_stages_and_tags_on_a_phone(cli, open_page, directory):
    options = [f"--stage={name}" for name in STAGES]
    options += [f"--failure-mode={name}" for name in FAILURE_MODES]
    options += [f"--{name}={command}" for name, (command,) in build_commands().items()]
    cli("station", "new", directory, "--policy", "a", "--policy", "b", "--task", "Peg", *options)
    page = open_page("phone")
    with ServerProcess(directory) as server:
        page.goto(server.link)
        page.tap("#start")
        for stage in STAGES[:2]:
            page.get_by_role("button", name=stage).tap()
        page.tap("#finish")
        expect(page.locator("#review .caption")).to_contain_text("Grasped")
        page.tap("#review [value=Slipped]")
        assert page.evaluate(FIND_CLIPPED) == []
        page.tap("#confirm")
        page.tap("#start")
        expect(page.locator("#run")).to_be_visible()
        for _ in range(5):  # the main button alone completes the run
            page.tap("#place")
        page.tap("#confirm")
        expect(page.locator("#load")).to_be_visible()
        code = server.get_state()["recent"][1]["code"]
    cli("station", "correct", directory, code, "--points", 3, "--reason", "video")
    assert read_results(
        cli, directory, "score", "stage", "outcome", "failure_mode", "items_moved"
    ) == [
        (0.75, "Lifted", "failure", "Slipped", None),
        (1.0, "Inserted", "success", None, None),
    ]


@pytest.mark.slow
def test_scores_and_tags_from_keys_and_pedals(cli, open_page, directory):
    plan = build_test_plan(max_score=10, failure_modes=FAILURE_MODES, **build_commands())
    save_plan(directory, plan)
    page = open_page()

    def press_main_key(button):
        page.click(button, trial=True)
        page.keyboard.press("Space")

    with ServerProcess(directory) as server:
        page.goto(server.link)
        page.click("#open-keys")
        for action, key in {"more": "PageUp", "mode": "PageDown"}.items():
            page.click(f"[data-action={action}]")
            page.keyboard.press(key)
        page.click("#keys .title button")
        for keys in (["7", "e"], ["x"], ["PageUp", "PageUp", "PageDown", "PageDown"]):
            press_main_key("#start")
            press_main_key("#place")
            page.click("#void", trial=True)
            expect(page.locator("#confirm")).to_be_disabled()  # a score has no default
            for key in keys:
                page.keyboard.press(key)
            press_main_key("#confirm")
        page.click("#open-runs")
        page.locator("#recent .correct").last.click()
        page.click("#amend .points [value='6']")
        page.fill("#reason", "video")
        page.click("#amend-save")
        expect(page.locator("#amend")).to_be_hidden()
    assert read_results(cli, directory, "score", "outcome", "failure_mode") == [
        (0.6, "failure", "Froze"),
        (1.0, "success", None),
        (0.1, "failure", "Slipped"),
    ]
