from types import SimpleNamespace

import pytest
from support.diagnostics import raises_input_error

from robotally.station.study import create_monotonic_clock
from robotally.storage.station.errors import WriteFailedError


def list_taps(run):
    return [(tap.kind, tap.time_s) for tap in run.valid_taps]


def test_v1_timer_allows_30_seconds_per_item(driver):
    assert driver.study.phase == "load"
    run = driver.start_run()
    driver.advance_clock(10)
    driver.send_request("tap", kind="place")
    driver.advance_clock(79.9)
    assert driver.study.active_run is run
    driver.advance_clock(500)
    assert (driver.study.phase, driver.study.active_run) == ("review", None)
    assert (run.end.cause, run.end.time_s) == ("timer", 90)


def test_per_item_timer_restarts_only_on_placement(create_driver):
    driver = create_driver(protocol="per-item")
    run = driver.start_run()
    driver.advance_clock(100)
    driver.send_request("tap", kind="place")
    driver.advance_clock(100)
    mistake = driver.send_request("tap", kind="place")
    driver.send_request("tap", kind="drop")
    driver.send_request("undo", tap=mistake)
    driver.advance_clock(19.9)
    assert run.end is None
    driver.advance_clock(1)
    assert (run.end.cause, run.end.time_s) == ("timer", 220)


def test_duplicate_request_is_ignored_across_a_restart(driver):
    code = driver.start_run().code
    kept, undone = (driver.send_request("tap", kind="place") for _ in range(2))
    driver.send_request("undo", tap=undone)
    driver.reopen_study()
    entry_count = driver.study.log.entry_count
    for request in (kept, undone):
        driver.send_request("tap", kind="place", id=request)
    driver.send_request("undo", tap=undone)  # as from a second tab
    assert driver.study.log.entry_count == entry_count
    assert list(driver.study.get_run(code).taps) == [kept]


def test_delayed_requests_keep_their_times(driver):
    run = driver.start_run()
    driver.advance_clock(200)
    driver.send_request("tap", kind="place", age_s=190)
    driver.send_request(
        "tap", kind="assist", age_s=170, at=run.started_at + 20
    )  # delayed in transit
    driver.send_request("tap", kind="drop", age_s=150, at=run.started_at + 5000)
    driver.send_request("end", cause="safety_stop", age_s=170)
    assert list_taps(run) == [("place", 10), ("assist", 20)]
    assert (run.end.cause, run.end.time_s) == ("safety_stop", 30)


def test_success_without_finish_ends_at_its_last_tap(driver):
    run = driver.start_run()
    for _ in range(3):
        driver.advance_clock(10)
        driver.send_request("tap", kind="place")
    driver.advance_clock(100)
    driver.send_request("confirm", items_moved=3, outcome="success")
    assert run.duration_s == 30
    driver.send_request(
        "correct", run=run.code, items_moved=2, outcome="timeout", reason="tapped twice"
    )
    assert run.duration_s == 90


def test_second_finish_is_ignored(driver):
    run = driver.start_run()
    driver.advance_clock(5)
    driver.send_request("end", cause="finish")
    driver.advance_clock(5)
    driver.send_request("end", cause="finish")
    assert run.end.time_s == 5


def test_timer_is_monotonic_across_restarts(driver):
    driver.start_run()
    driver.advance_clock(20)
    driver.reopen_study()
    assert driver.study.get_elapsed(driver.study.open_run) == 20
    driver.send_request("tap", kind="drop")
    driver.clock.now -= 3600
    driver.reopen_study()
    assert driver.study.get_elapsed(driver.study.open_run) == 20


def test_clock_counts_suspend_and_ignores_backward_steps(monkeypatch):
    system = SimpleNamespace(time=lambda: wall, monotonic=lambda: awake)
    monkeypatch.setattr("robotally.station.study.time", system)
    wall, awake = 1000, 0
    clock = create_monotonic_clock()
    wall, awake = 5000, 1
    assert clock() == 5000
    wall, awake = 100, 3
    assert clock() == 5002


def test_invalid_requests_are_rejected(driver):
    def assert_rejected(code, action, **fields):
        entry_count = driver.study.log.entry_count
        with raises_input_error(code):
            driver.send_request(action, **fields)
        assert driver.study.log.entry_count == entry_count

    assert_rejected("unknown_run", "tap", kind="place")
    assert_rejected("not_next_run", "start", run="BBB-2")
    assert_rejected("start_expired", "start", age_s=10)
    assert_rejected("start_expired", "start", at=driver.clock() - 10)
    run = driver.start_run()
    assert_rejected("run_already_started", "start")
    assert_rejected("run_in_progress", "confirm", items_moved=0, outcome="failure")
    assert_rejected("press_before_start", "tap", kind="drop", age_s=60)
    for _ in range(3):
        driver.send_request("tap", kind="place")
    assert_rejected("too_many_placements", "tap", kind="place")
    driver.advance_clock(91)
    assert_rejected("tap_after_end", "tap", kind="drop")
    assert_rejected("count_out_of_range", "confirm", items_moved=4, outcome="failure")
    assert_rejected("incomplete_success", "confirm", items_moved=2, outcome="success")
    assert_rejected("run_not_confirmed", "correct", items_moved=2, outcome="failure", reason="x")
    assert_rejected("missing_reason", "void", reason=" ")
    driver.send_request("confirm", items_moved=3, outcome="success")
    assert_rejected("run_closed", "confirm", run=run.code, items_moved=1, outcome="failure")
    assert_rejected("run_closed", "undo", run=run.code, tap=next(iter(run.taps)))
    assert_rejected(
        "empty_correction", "correct", run=run.code, items_moved=3, outcome="success", reason="x"
    )


def test_voided_run_is_rescheduled_with_a_new_code(driver):
    voided = driver.start_run()
    driver.send_request("void", reason="tote slipped")
    assert driver.study.active_run is None
    repeated = driver.complete_run()
    assert (repeated.block, repeated.policy) == (voided.block, voided.policy)
    assert repeated.code != voided.code


def test_voided_run_is_rescheduled_after_the_current_block(driver):
    first, _, _ = (driver.complete_run() for _ in range(3))
    driver.send_request("void", run=first.code, reason="camera was loose")
    runs = [driver.complete_run() for _ in range(3)]
    assert [run.block for run in runs] == [1, 0, 2]
    assert runs[1].policy == first.policy


def test_start_with_a_stale_code_is_rejected(driver):
    first = driver.complete_run()
    stale = driver.study.next_run.code
    driver.send_request("void", run=first.code, reason="wrong tote")
    with raises_input_error("not_next_run"):
        driver.send_request("start", run=stale)


def test_single_policy_uses_the_whole_budget(create_driver):
    driver = create_driver(policies=["zebra"], budget=5)
    for _ in range(5):
        driver.complete_run()
    assert driver.study.phase == "done"


def fill_disk(driver):
    sql = driver.study.log.connection.execute
    sql("PRAGMA max_page_count = 1")  # SQLite raises this to the pages in use
    with pytest.raises(WriteFailedError, match="full"):
        for _ in range(1000):
            saved = len(driver.study.open_run.taps)
            driver.send_request("tap", kind="drop")
    assert len(driver.study.open_run.taps) == saved
    return lambda: sql("PRAGMA max_page_count = 100000")


def test_full_disk_saves_nothing_and_stops_the_robot(driver):
    run = driver.start_run()
    free_disk = fill_disk(driver)
    driver.advance_clock(4)
    with pytest.raises(WriteFailedError):
        driver.send_request("void", reason="x" * 1000)
    assert (driver.study.active_run, run.void) == (None, None)
    free_disk()
    driver.advance_clock(6)
    driver.send_request("end", cause="safety_stop", age_s=6)
    assert run.end.time_s == 4


def test_timer_stops_the_robot_when_the_log_is_unwritable(driver):
    run = driver.start_run()
    driver.study.log.connection.execute("PRAGMA query_only = ON")
    driver.advance_clock(91)
    assert (driver.study.active_run, run.end) == (None, None)
    assert "Not saved" in driver.study.storage_error
    driver.study.log.connection.execute("PRAGMA query_only = OFF")
    driver.advance_clock(5)
    assert (run.end.time_s, driver.study.storage_error) == (90, "")


def test_delayed_placements_extend_the_record_and_never_restart_the_robot(create_driver):
    driver = create_driver(protocol="per-item", seconds_per_item=8, items=5)
    run = driver.start_run()
    driver.advance_clock(2)
    driver.send_request("tap", kind="place")
    driver.advance_clock(28)
    for time_s in (7, 12):
        driver.send_request("tap", kind="place", age_s=30 - time_s)
        assert driver.study.active_run is None
    with raises_input_error("tap_after_end"):
        driver.send_request("tap", kind="place", age_s=9)
    assert (run.progress_times, run.end.time_s, run.timer_expiry_s) == ([2, 7, 12], 20, 10)
    assert run.was_stopped_early
    driver.send_request("end", cause="finish", age_s=21)
    assert (run.progress_times, run.was_stopped_early) == ([2, 7], False)


@pytest.mark.parametrize("is_restarted", [True, False], ids=["restart", "suspend"])
def test_timer_that_expires_unobserved_is_an_outage(driver, is_restarted):
    driver.start_run()
    driver.clock.now += 91 if is_restarted else 600
    driver.reopen_study() if is_restarted else driver.study.refresh_state()
    assert driver.study.open_run.end.cause == "outage"
    driver.send_request("end", cause="finish", at=driver.study.open_run.started_at + 20)
    assert driver.study.open_run.end.cause == "finish"
