"""Detected placements, on runs whose true events come from a simulator's contacts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from support.station import ServerProcess, build_test_plan, wait_until
from support.write_station import build_upload

from robotally.station.client import runs
from robotally.station.placements import detect_placements, find_untapped_placements
from robotally.station.planning import save_plan


@pytest.fixture(scope="module")
def recordings(samples):
    """Each run's times, signals and true placement times."""
    steps = pl.read_parquet(samples / "grasp_events" / "bin_picking.parquet")
    events = pl.read_csv(samples / "grasp_events" / "bin_picking_true_events.csv")
    return [
        (
            rows["t"].to_numpy(),
            {"ee": np.array(rows["ee"].to_list()), "gripper": rows["gripper"].to_numpy()},
            events.filter(policy=policy, episode=episode, kind="place")["time_s"].to_list(),
        )
        for (policy, episode), rows in steps.group_by("policy", "episode", maintain_order=True)
    ]


def test_omitted_tap_is_offered_on_simulated_runs(create_driver, recordings):
    driver = create_driver(items=4, seconds_per_item=3600)
    omitted_count = found_count = false_count = 0
    for index, (t, signals, true_times) in enumerate(recordings):
        omitted = true_times[index % len(true_times) :][:1] if true_times else []
        run = driver.start_run()
        driver.advance_clock(float(t[-1]) + 3)
        for time_s in set(true_times) - set(omitted):
            driver.send_request("tap", kind="place", time_s=time_s + 2 + 0.8)  # the reaction time
        driver.send_request("end", cause="finish")
        # The robot has its own clock, and its first sample is 2 s into the run.
        upload = msgspec.structs.replace(
            build_upload(run.code, t + 5e5, **signals), first_sample_s=2
        )
        detected = detect_placements(upload, t[-1] + 3, len(run.progress_times))
        for time_s in find_untapped_placements(run, detected):
            is_true = any(abs(time_s - 2 - true_time) < 1 for true_time in omitted)
            found_count, false_count = found_count + is_true, false_count + (not is_true)
        omitted_count += len(omitted)
        driver.send_request("void", reason="next recording")
    print(f"{found_count} of {omitted_count} offered, {false_count} false")
    assert found_count >= 0.85 * omitted_count > 20
    assert false_count <= 3


def test_taps_account_for_detections(driver):
    run = driver.start_run()
    driver.advance_clock(60)
    driver.send_request("tap", kind="place", time_s=18)  # 8 s late
    driver.send_request("tap", kind="drop", time_s=31)
    assert find_untapped_placements(run, [10, 30, 50]) == []  # only in the review
    driver.send_request("end", cause="finish")
    assert find_untapped_placements(run, [10, 30, 50, 61]) == [50]


@pytest.mark.parametrize(
    ("t", "signals"),
    [
        ([0, 1], {"ee": np.eye(3)}),
        ([0, 1], {"ee": np.eye(3), "gripper": [np.nan, np.nan]}),
        ([0, 0], {"ee": np.eye(3), "fingers": np.eye(2)}),
        ([0], {"ee": np.eye(3), "gripper": [0]}),
        ([0, 1e11], {"ee": np.eye(3), "gripper": [0, 1]}),
    ],
)
def test_unusable_trajectory_offers_nothing(t, signals):
    assert detect_placements(build_upload("run", t, **signals), 5, 0) == []


@pytest.mark.slow
def test_review_offers_a_detected_placement(open_page, directory, recordings):
    t, signals, true_times = recordings[0]
    save_plan(directory, build_test_plan(items=4))
    page = open_page("phone")
    with ServerProcess(directory) as server, ThreadPoolExecutor(1) as executor:
        page.goto(server.link)
        client = runs(directory)
        started = executor.submit(next, client)
        code = server.start_run()
        with closing(client), started.result() as run:
            for row in np.flatnonzero(t < true_times[0] + 3):
                run.step(t=t[row], **{name: values[row] for name, values in signals.items()})
            wait_until(lambda: run.elapsed > true_times[0] + 3)
        expect(page.locator("#untapped li")).to_have_count(1)
        expect(page.locator("#review output")).to_have_text("0")
        page.tap("#untapped button")
        expect(page.locator("#review output")).to_have_text("1")
        expect(page.locator("#untapped li")).to_have_count(0)
        (tap,) = wait_until(lambda: server.get_state()["run"]["taps"])
        assert server.get_state()["run"]["code"] == code
    assert tap["time_s"] == pytest.approx(true_times[0], abs=1)
