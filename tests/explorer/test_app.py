"""The list, an episode's page and its video, in this process."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.diagnostics import raises_input_error
from support.explorer import create_client, write_video
from support.simulate import build_step_study, build_trajectory
from support.station import build_test_plan

import robotally
from robotally.station.planning import save_plan

STEPS = build_step_study(0, policies=("p", "q"), effects={"noise": 3.0}, tasks=3, episodes=12)
LIBERO_OPTIONS = {
    "rate": 20,
    "map": {"policy": "policy_type", "ee": "state[0:3]", "fingers": "state[6:8]"},
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return create_client(STEPS, output=tmp_path_factory.mktemp("labels") / "unused.rtlabels")


def list_rows(client, parameters):
    first = client.get("/api/episodes", params=parameters).json()
    pages = range(2, first["page_count"] + 1)
    later = [client.get("/api/episodes", params={**parameters, "page": n}).json() for n in pages]
    return [row for page in [first, *later] for row in page["rows"]]


def test_pages_hold_every_episode_in_natural_order(client):
    rows = list_rows(client, {})
    assert [row["_id"] for row in rows] == list(range(144))
    assert [row["episode"] for row in rows[:12]] == list(map(str, range(12)))
    assert client.get("/api/episodes?page=99").json()["page"] == 2


def test_filter_and_sort_agree_with_motion(client):
    table = robotally.motion(STEPS).tables["episodes"]
    threshold = table["jerk_mean"].median()
    expected = table.filter(
        pl.col("task").is_in(["task 0", "task 2"]), pl.col("jerk_mean") >= threshold, policy="q"
    )
    parameters = {"is.policy": "q", "is.task": ["task 0", "task 2"], "order": "descending"}
    parameters |= {"min.metric:jerk_mean": threshold, "sort": "metric:jerk_mean"}
    actual = [row["metric:jerk_mean"] for row in list_rows(client, parameters)]
    assert len(actual) > 10
    assert actual == pytest.approx(expected["jerk_mean"].sort(descending=True).to_list())


def test_neighbours_follow_the_filter_even_from_outside_it(client):
    parameters = {"is.outcome": "failure", "sort": "metric:path_length"}
    ids = [row["_id"] for row in list_rows(client, parameters)]
    episode = client.get(f"/api/episodes/{ids[1]}", params=parameters).json()
    assert (episode["previous"], episode["position"], episode["next"]) == (ids[0], 2, ids[2])
    outside = client.get("/api/episodes/3?is.policy=q").json()
    assert (outside["previous"], outside["next"]) == (None, 72)


def test_value_counts_follow_the_filter(client):
    response = client.get("/api/values?column=task&is.policy=p&text=TASK 1").json()
    assert response == {"values": [["task 1", 24]], "total": 1}


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("episodes?is.absent=1", 400),
        ("episodes?sort=_key", 400),
        ("episodes?min.task=1", 400),
        ("episodes?max.duration_s=nan", 400),
        ("values?column=_source", 400),
        ("episodes/144", 404),
        ("episodes/-1/video", 404),
        (f"episodes/{10**30}/band", 404),
    ],
)
def test_invalid_requests_get_a_message(client, path, status):
    response = client.get(f"/api/{path}")
    assert response.status_code == status
    assert response.json()["error"]


@settings(max_examples=60, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(["search", "sort", "page", "is.task", "is.steps", "min.score", "max._id"]),
        st.text(max_size=8) | st.sampled_from(["note", "score", "1e999", "(", "9" * 30]),
    )
)
def test_any_parameters_give_a_page_or_a_client_error(client, parameters):
    assert client.get("/api/episodes", params=parameters).status_code in (200, 400, 422)


def test_trace_and_band_have_the_recorded_speeds():
    t = np.arange(41) / 20
    speeds = [("baseline", 0.1), ("baseline", 0.2), ("baseline", 0.3), ("fast", 0.9)]
    frames = [
        build_trajectory(t, speed * t, episode=index, condition=condition)
        for index, (condition, speed) in enumerate(speeds)
    ]
    frames.append(build_trajectory(t, 0.7 * t, episode=3, condition="baseline", success=False))
    client = create_client(pl.concat(frames))
    episode = client.get("/api/episodes/4").json()
    assert episode["trace"]["samples"]["time_s"] == pytest.approx(t)
    assert episode["trace"]["samples"]["speed"][1:] == pytest.approx([0.9] * 40)
    assert [(row["_id"], row["condition"]) for row in episode["related"]] == [(3, "baseline")]
    band = client.get("/api/episodes/4/band").json()
    assert (band["episode_count"], band["are_successes"]) == (3, True)
    point = band["signals"]["speed"][20]
    assert [point[name] for name in ("low", "median", "high")] == pytest.approx([0.12, 0.2, 0.28])


def test_spooled_text_table_gives_the_same_pages(client, monkeypatch):
    monkeypatch.setattr("robotally.explorer.spool.MIN_SPOOLED_ROW_COUNT", 1)
    monkeypatch.setattr("robotally.readers.tabular.step_stream.BATCH_ROWS", 2000)
    STEPS.write_csv("steps.csv")
    spooled = create_client("steps.csv")
    Path("steps.csv").unlink()
    for index in (0, 77, 143):
        for path, key in [(f"{index}", "trace"), (f"{index}/band", "paths")]:
            actual, expected = (c.get(f"/api/episodes/{path}").json() for c in (spooled, client))
            assert actual[key] == expected[key] is not None


def test_trajectory_without_a_clock_is_shown_by_step():
    client = create_client(build_trajectory(None, np.arange(9) * 0.01, clock=False))
    trace = client.get("/api/episodes/0").json()["trace"]
    assert (trace["has_clock"], trace["samples"]["time_s"]) == (False, list(range(9)))


def test_events_and_failure_modes_agree_with_diagnose(samples):
    episodes = robotally.read(samples / "libero_vla/rollouts", **LIBERO_OPTIONS)
    client = create_client(episodes)
    tables = robotally.diagnose(episodes).tables
    expected = tables["episodes"].filter(detected_failure_mode="missed")
    rows = list_rows(client, {"is.detected:failure_mode": "missed"})
    assert {row["episode"] for row in rows} == set(expected["episode"]) != set()
    slipped = list_rows(client, {"min.detected:slips": 1})
    assert len(slipped) == tables["episodes"].filter(pl.col("slips") >= 1).height
    page = client.get(f"/api/episodes/{slipped[0]['_id']}").json()
    events = tables["events"].filter(**{name: slipped[0][name] for name in ("policy", "episode")})
    assert page["events"] == events.select("time_s", "kind", "origin").to_dicts()
    assert page["phases"][-1]["stop_s"] == pytest.approx(
        page["trace"]["samples"]["time_s"][-1], abs=0.1
    )


@pytest.mark.parametrize(
    "name", ["lerobot/v3.0_so101", "phail/runs.csv", "vla_eval/libero_scripted"]
)
def test_samples_open(samples, name):
    client = create_client(samples / name)
    assert client.get("/api/summary").json()["episode_count"] == len(robotally.read(samples / name))
    assert (client.get("/api/episodes/0").json()["trace"] is None) == name.endswith(".csv")
    assert client.get("/api/episodes/0/band").status_code == 200


def test_only_videos_of_episodes_are_served(tmp_path):
    directory = tmp_path / "data"
    write_video(directory / "a b#ü.mp4", range(40))
    shutil.copy(directory / "a b#ü.mp4", directory / "filtered.mp4")
    (directory / "text.mp4").write_text("not a video")
    videos = ["a b#ü.mp4#t=0.5,1.5", "absent.mp4", "text.mp4", "https://videos.invalid/a.mp4"]
    sheet = {"episode": range(5), "policy": list("ppppq"), "success": True}
    pl.DataFrame(sheet | {"video": [*videos, "filtered.mp4"]}).write_csv(directory / "runs.csv")
    client = create_client(directory / "runs.csv", where={"policy": "p"})
    assert client.get("/api/episodes/0").json()["video"] == {"start_s": 0.5, "end_s": 1.5}
    response = client.get("/api/episodes/0/video", headers={"Range": "bytes=4-99"})
    assert response.status_code == 206
    assert response.content == (directory / "filtered.mp4").read_bytes()[4:100]
    codes = [client.get(f"/api/episodes/{index}/video").json()["code"] for index in range(1, 5)]
    assert codes == ["video_missing", "video_unplayable", "video_remote", "unknown_episode"]
    for path in ("/runs.csv", "/data/filtered.mp4", "/..%2fapp.py"):
        assert client.get(path).status_code == 404


def test_host_origin_and_token_rules_apply(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    for headers in ({"Host": "site.invalid"}, {"Origin": "http://site.invalid"}):
        assert client.get("/api/episodes", headers=headers).status_code == 403
    assert client.get("/robot/orders").status_code == 401
    remote = create_client(STEPS.head(100), host="explorer.invalid")
    assert remote.get("/api/episodes").status_code == 401
    assert remote.get("/?token=token").status_code == remote.get("/api/episodes").status_code == 200


def test_blinded_study_is_refused():
    save_plan(Path("study"), build_test_plan())
    with raises_input_error("study_blinded"):
        robotally.explore("study", port=0)
