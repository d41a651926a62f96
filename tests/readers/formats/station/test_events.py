"""Item events agree with corrected counts."""

import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error

import robotally
from robotally.station.corrections import build_correction


def read_events(driver):
    driver.study.record_unblinding("test")
    episodes = robotally.read(driver.directory)
    return episodes, episodes.events.select("time_s", "kind").rows()


def correct_run(driver, run, **options):
    driver.study.submit_request(
        build_correction(run, driver.study.plan, reason="recount", **options)
    )


def test_lower_count_drops_the_last_placements(driver):
    run = driver.complete_run()
    correct_run(driver, run, items_moved=1, outcome="failure")
    episodes, events = read_events(driver)
    assert events == [(2, "place")]
    assert find_diagnostic(episodes, "station_placements_trimmed").values == {"runs": [run.code]}


@pytest.mark.parametrize(
    ("count", "outcome", "expected"), [(2, "timeout", [2, 46]), (3, "success", [2, 46, 90])]
)
def test_higher_count_interpolates_placements(driver, count, outcome, expected):
    correct_run(driver, driver.complete_run(moved=1), items_moved=count, outcome=outcome)
    episodes, events = read_events(driver)
    assert [time_s for time_s, _ in events] == expected
    assert "station_placements_interpolated" in get_codes(episodes)


def test_run_that_was_not_tapped_gets_no_invented_times(driver):
    run = driver.start_run()
    driver.advance_clock(100)
    driver.send_request("confirm", items_moved=1, outcome="timeout")
    correct_run(driver, run, items_moved=2)
    assert read_events(driver)[1] == []


def test_taps_can_be_corrected(cli, driver):
    run = driver.complete_run()
    for code, options in [
        ("unknown_tap", {"remove_tap": ["drop=4"]}),
        ("unknown_tap", {"remove_tap": ["place=4", "place=4"]}),
        ("invalid_tap", {"add_tap": ["place"]}),
        ("invalid_tap", {"add_tap": ["place=nan"]}),
        ("tap_after_end", {"add_tap": ["drop=7"]}),
        ("too_many_placements", {"add_tap": ["place=1"]}),
    ]:
        with raises_input_error(code):
            correct_run(driver, run, **options)
    taps = ["--remove-tap", "place=3.5", "--add-tap", "drop=4", "--add-tap", "place=5"]
    cli("station", "correct", driver.directory, run.code, *taps, "--reason", "video")
    assert read_events(driver)[1] == [(2, "place"), (4, "drop"), (5, "place"), (6, "place")]


def test_corrections_give_the_same_figures_as_correct_taps(create_driver):
    corrected, reference = create_driver(), create_driver()
    for _ in range(8):
        correct_run(corrected, corrected.complete_run(), items_moved=2, outcome="failure")
        reference.start_run()
        for kind in ("place", "place", None):
            reference.advance_clock(2)
            if kind:
                reference.send_request("tap", kind=kind)
        reference.send_request("end", cause="finish")
        reference.send_request("confirm", items_moved=2, outcome="failure")
    actual, expected = (robotally.items(read_events(d)[0]) for d in (corrected, reference))
    assert actual.tables.keys() == expected.tables.keys()
    assert all(actual[name].equals(table) for name, table in expected.tables.items())
