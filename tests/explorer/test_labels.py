"""Labels, from a request to an analysis, and labelling with the policy hidden."""

import signal
from collections import Counter
from pathlib import Path

import httpx
import polars as pl
import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.explorer import create_client, post_labels, start_server, write_video
from support.simulate import build_step_study

import robotally

RUNS = pl.DataFrame({"episode": [1, 2, 1, 2], "policy": list("aabb"), "success": [1, 0, 1, 1]})
LABELS = "episodes.rtlabels"


def test_acknowledged_labels_survive_a_kill(tmp_path):
    (source := tmp_path / "data").mkdir()
    steps = build_step_study(0, policies=("p", "q"), tasks=3, episodes=10).drop("success")
    steps.write_parquet(source / "steps.parquet")
    content, expected = (source / "steps.parquet").read_bytes(), Counter()
    with (
        start_server(source, cwd=tmp_path) as (process, url),
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        for index in range(50):
            outcome = "success" if index % 3 else "failure"
            response = post_labels(client, index, outcome=outcome)
            expected[response.json()["values"]["policy"], outcome] += 1
        process.kill()
    table = robotally.success(source, labels="data.rtlabels").tables["success"]
    assert set(table.select("policy", "successes", "episodes").rows()) == {
        (name, expected[name, "success"], expected[name, "success"] + expected[name, "failure"])
        for name in "pq"
    }
    assert [path.read_bytes() for path in source.iterdir()] == [content]
    assert create_client(source).get("/api/summary").json()["labelled_count"] == 50


def test_interrupt_ends_the_server_without_a_label_file(tmp_path):
    RUNS.write_csv("runs.csv")
    with start_server("runs.csv", cwd=tmp_path) as (process, url):
        assert httpx.get(url, trust_env=False).status_code == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["runs.csv"]


def test_labels_merge_by_field_and_can_be_undone_after_a_restart():
    client = create_client(RUNS)
    post_labels(client, 2, outcome="failure", score=0.5)
    post_labels(client, 2, note='=1+1\n"ü"', failure_mode="dropped")
    episodes = robotally.read(RUNS, labels=LABELS)
    rows = episodes.table.select("outcome", "score", "failure_mode", "note").rows()
    assert rows[2] == ("failure", 0.5, "dropped", '=1+1\n"ü"')
    assert rows[0] == ("success", None, None, None)
    assert find_diagnostic(episodes, "outcomes_overridden").values["episode_count"] == 1
    restarted = create_client(RUNS, labels=LABELS, where={"outcome": "failure"})
    assert restarted.get("/api/episodes").json()["episode_count"] == 2
    values = post_labels(restarted, 1, outcome=None).json()["values"]
    assert (values["policy"], values["outcome"], values["score"]) == ("b", "success", 0.5)


@pytest.mark.parametrize(
    "labels", [{"score": 1.5}, {"outcome": "good"}, {"note": "x" * 2001}, {"policy": "c"}]
)
def test_invalid_label_is_not_saved(labels):
    assert post_labels(create_client(RUNS), 0, **labels).status_code == 400
    assert not Path(LABELS).exists()


def test_page_of_an_earlier_process_cannot_label():
    body = {"instance": create_client(RUNS).get("/api/episodes/0").json()["instance"], "score": 1}
    response = create_client(RUNS).post("/api/episodes/0/labels", json=body)
    assert (response.status_code, response.json()["code"]) == (409, "explorer_restarted")


def test_failed_write_is_not_acknowledged():
    client = create_client(RUNS)
    Path(LABELS).mkdir()
    assert post_labels(client, 0, outcome="failure").status_code == 507
    assert client.get("/api/episodes/0").json()["values"]["outcome"] == "success"


def test_label_file_is_never_read_as_a_run_or_replaced():
    RUNS.write_csv("runs.csv")
    post_labels(create_client(".", output=LABELS), 0, outcome="failure")
    assert robotally.read(".").table["outcome"].to_list().count("success") == 3
    assert robotally.read(".", labels=LABELS).table["outcome"].to_list().count("success") == 2
    assert Path(LABELS) in robotally.read(".", labels=LABELS).files
    with raises_input_error("label_file_as_input"):
        robotally.read("runs.csv", LABELS)
    with raises_input_error("invalid_label_path"):
        create_client("runs.csv", output="runs.csv")


def test_labels_of_other_episodes_are_reported():
    runs = RUNS.with_columns(steps=10)
    client = create_client(runs)
    for index in (0, 2):
        post_labels(client, index, outcome="failure")
    assert "unmatched_label_row" in get_codes(robotally.read(runs.head(2), labels=LABELS))
    with raises_input_error("labels_match_no_episode"):
        robotally.read(runs, set={"task": "other"}, labels=LABELS)
    with raises_input_error("labelled_episode_changed"):
        robotally.read(runs.with_columns(steps=11), labels=LABELS)


def test_hidden_policy_is_in_no_response(tmp_path):
    policy = pl.col("policy")
    steps = build_step_study(0, policies=("walrus", "zebra"), tasks=2, episodes=15).with_columns(
        episode=policy + pl.col("episode").cast(pl.String),
        **dict.fromkeys(["suite", "note", "failure_mode", "serving", "machine"], policy + " x"),
        video=policy + ".mp4",
    )
    write_video(tmp_path / "walrus.mp4", range(5))
    steps.write_parquet("walrus_zebra.parquet")
    post_labels(create_client("walrus_zebra.parquet"), 0, note="Walrus is slow")
    client = create_client("walrus_zebra.parquet", hide_policy=True)
    paths = ["summary", "episodes", "values?column=note", "values?column=failure_mode"]
    paths += [f"episodes/{n}{part}" for n in range(0, 60, 5) for part in ("", "/band", "/video")]
    responses = [client.get(f"/api/{path}") for path in paths]
    responses += [post_labels(client, n, score=n / 100) for n in range(60)]
    text = "".join(f"{response.headers}{response.text}" for response in responses).lower()
    assert "task 1" in text
    assert "[hidden] is slow" in text
    assert "walrus" not in text
    assert "zebra" not in text
    assert all("1970" in response.headers.get("last-modified", "1970") for response in responses)
    for query in ("is.policy=zebra", "sort=policy", "sort=episode", "sort=_file", "sort=suite"):
        assert client.get(f"/api/episodes?{query}").status_code == 400
    assert client.get("/api/episodes?search=zebra").json()["episode_count"] == 0

    table = robotally.read("walrus_zebra.parquet", labels="walrus_zebra.rtlabels").table
    assert table.drop_nulls("score").sort("score")["policy"].rle_id().max() > 8
    assert "Walrus is slow" in table["note"]
    labelled = table.sort("score").select("task", "outcome").rows()
    rows = client.get("/api/episodes").json()["rows"]
    assert labelled == [(row["task"], row["outcome"]) for row in rows]
