"""Stored stations of each version."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support.diagnostics import find_diagnostic
from support.station import StudyDriver, build_test_plan

import robotally
from robotally.station.planning import save_plan
from robotally.storage.station.log import LOG_VERSION

STORED = Path(__file__).parents[2] / "stored"
POLICIES = ["simulated-a", "simulated-b", "simulated-c"]


def get_count(run):
    return 1 if run.policy == "simulated-a" and run.block % 5 == 2 else 3


def get_seconds_per_tap(run):
    return dict(zip(POLICIES, [2, 3 + run.block % 2 * 2, 4], strict=True))[run.policy]


def test_version_1_study_resumes_under_its_own_rule(directory):
    """The expected values are those of the same runs under the release that wrote the sample."""
    shutil.copytree(STORED / "station-v1-unfinished", directory)
    driver = StudyDriver(directory)
    with closing(driver.study) as study:
        assert study.log.connection.execute("PRAGMA user_version").fetchone() == (1,)
        options = {"policies": POLICIES, "score": "uph", "budget": 30, "factors": []}
        save_plan(directory, build_test_plan(start=["go {policy}"], stop=["halt"], **options))
        while study.phase != "done":
            driver.complete_run(get_count, get_seconds_per_tap)
        assert study.log.connection.execute("PRAGMA user_version").fetchone() == (LOG_VERSION,)
        study.record_unblinding("")
    assert study.history.last_run.code == "PGB-66"
    p = pytest.approx(0.011759757995605469)
    tests = study.decision.get_tests().values()
    assert [(test.state, test.pairs, test.p) for test in tests] == [
        ("a", 22, p),
        ("a", 22, p),
        ("undecided", 10, 1),
    ]
    (row,) = robotally.compare(directory, policies=POLICIES[:2])["comparison"].to_dicts()
    assert (row["verdict"], row["pairs"], row["p"]) == ("a", 22, p)


def test_version_1_correction_reaches_the_item_events(directory):
    shutil.copytree(STORED / "station-v1-unfinished", directory)
    with closing(StudyDriver(directory).study) as study:
        study.record_unblinding("test")
    episodes = robotally.read(directory)
    assert episodes.events.height == episodes.table["items_moved"].sum()


def test_version_2_station_is_read():
    episodes = robotally.read(STORED / "station-v2")
    table = episodes.table.cast({"score": float})
    counts = table.group_by("policy", "stage", "score", "failure_mode").len()
    assert counts.sort("policy", "score").rows() == [
        ("simulated-a", "Inserted", 1, None, 15),
        ("simulated-b", "no stage", 0, None, 5),
        ("simulated-b", "Grasped", 0.5, "Slipped", 4),
        ("simulated-c", "Grasped", 0.5, "Slipped", 11),
        ("simulated-c", "Inserted", 1, None, 4),
    ]
    assert table["session"].n_unique() == 2
    assert episodes.events.select("time_s", "kind").rows() == [(0.5, "assist")]
    assert find_diagnostic(episodes, "station_elimination").values["survivors"] == ["simulated-a"]
    assert find_diagnostic(episodes, "station_notes").values == {"XGG-1": "first run"}
