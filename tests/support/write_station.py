"""The conformance study, run through a station."""

import numpy as np
from support.station import StudyDriver
from support.study import EVERY_STATE, RATE, Format

from robotally.storage.station.trajectories import save_trajectory
from robotally_client.recording.episode import Episode
from robotally_client.station_protocol import TrajectoryUpload


def build_upload(code, t, **signals):
    """Return the upload that the client would send for these signals at the times `t`."""
    written = []
    episode = Episode({"episode": code}, lambda *packed: written.extend(packed))
    for row, time in enumerate(t):
        episode.step(
            t=time, initial=row == 0, **{name: rows[row] for name, rows in signals.items()}
        )
    episode.finish()
    entry, samples = written
    return TrajectoryUpload(code, entry.tracks, samples, initial_row=True)


def write_station(directory, episodes):
    episodes_by_task = {}
    for episode in episodes:
        episodes_by_task.setdefault(episode.task, []).append(episode)
    driver = StudyDriver(
        directory, policies=["scripted"], tasks=list(episodes_by_task), items=1, factors=[],
        seconds_per_item=3600, budget=len(episodes),
    )  # fmt: skip
    while driver.study.next_run:
        run = driver.start_run()
        episode = episodes_by_task[run.task.name].pop(0)
        driver.advance_clock(episode.steps / RATE)
        if episode.success:
            driver.send_request("tap", kind="place")
        driver.send_request("end", cause="finish")
        outcome = "success" if episode.success else "failure"
        driver.send_request("confirm", items_moved=int(episode.success), outcome=outcome)
        signals = {"ee": episode.ee, "joints": episode.joints, "fingers": episode.fingers}
        save_trajectory(
            directory, build_upload(run.code, np.arange(episode.steps + 1) / RATE, **signals)
        )
    driver.study.record_unblinding("")
    driver.study.close()


FORMATS = [
    Format(
        "station",
        "station",
        write_station,
        ["station.sqlite", "trajectories/*/*.rtlog"],
        rows=EVERY_STATE,
    )
]
