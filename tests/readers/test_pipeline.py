"""`read`: directories, selection, label sheets, event tables and robotally.toml."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from support.diagnostics import find_diagnostic, raises_input_error
from support.simulate import ARTICLE, build_step_study

import robotally

RUNS = ARTICLE.with_row_index("episode")
STEPS = build_step_study(0, tasks=1, episodes=3).drop("success", "policy")


def write_frame(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_csv(path) if path.suffix == ".csv" else frame.write_parquet(path)
    return path


@pytest.mark.parametrize("frame", [RUNS, ARTICLE, STEPS])
def test_repeated_source_counts_once(tmp_path, frame):
    path = write_frame(tmp_path / "a.csv", frame)
    count = len(robotally.read(path))
    assert count == (3 if frame is STEPS else 8)
    assert len(robotally.read(path, path, tmp_path)) == count
    shutil.copy(path, tmp_path / "a copy.csv")
    episodes = robotally.read(tmp_path)
    assert (len(episodes), list(episodes.excluded.values())) == (count, [count])


@pytest.mark.parametrize(
    ("frame", "column"), [(RUNS, "duration_s"), (ARTICLE, "duration_s"), (STEPS, "x")]
)
def test_equal_ids_with_other_content_are_other_runs(tmp_path, frame, column):
    count = len(robotally.read(write_frame(tmp_path / "a.parquet", frame)))
    write_frame(tmp_path / "b.parquet", frame.with_columns(pl.col(column) + 1))
    table = robotally.read(tmp_path).table
    assert table.n_unique(["policy", "task", "episode"]) == table.height == 2 * count


def test_directories_name_policies(tmp_path):
    for directory in ["act", "pi0/results", "groot/results"]:
        write_frame(tmp_path / directory / "runs.csv", RUNS.drop("policy"))
    diagnostic = find_diagnostic(robotally.read(tmp_path), "policy_from_directory")
    assert diagnostic.values["policies"] == ["act", "groot/results", "pi0/results"]


def test_directory_above_the_template_names_the_policy(tmp_path):
    for condition in ("baseline", "dim"):
        write_frame(tmp_path / "act" / condition / "runs.csv", RUNS.drop("policy"))
    table = robotally.read(tmp_path, from_path="{condition}").table
    assert set(table.select("policy", "condition").rows()) == {("act", "baseline"), ("act", "dim")}


def test_directory_skips_unrelated_files_and_rejects_corrupt_ones(tmp_path):
    parquet = write_frame(tmp_path / "runs.parquet", RUNS).read_bytes()
    write_frame(tmp_path / "losses.csv", pl.DataFrame({"epoch": [1], "loss": [0.1]}))
    (tmp_path / "config.json").write_text('{"seed": 1}')
    (tmp_path / "clip.mp4").write_bytes(b"\0" * 9)
    skipped = find_diagnostic(robotally.read(tmp_path), "files_skipped").values["files"]
    assert skipped == [str(tmp_path / "config.json"), str(tmp_path / "losses.csv")]
    for name, content, code in [
        ("a.parquet", parquet[:-20], "corrupt_file"),
        ("a.json", b'{"a": [1', "invalid_json"),
        ("a.xlsx", b"PK\3\4", "corrupt_file"),
        ("a.jsonl", b'{"a":1}\n{"a', "invalid_json"),
        ("a.db", b"x", "unknown_recording"),
        ("a.csv", b"", "not_a_table"),
    ]:
        (tmp_path / name).write_bytes(content)
        with raises_input_error(code) as error:
            robotally.read(tmp_path)
        assert error.value.file == tmp_path / name
        (tmp_path / name).unlink()


def test_where_keeps_excludes_and_counts():
    assert len(robotally.read(RUNS, where={"policy": "a.", "outcome!": "ran out of time"})) == 2
    assert len(robotally.read(RUNS, where={"items_moved": [6, 7], "success": False})) == 4
    assert robotally.read(RUNS, where={"policy": "B"}).excluded == {("filtered", "by --where"): 4}
    with raises_input_error("unknown_label"):
        robotally.read(RUNS, where={"policy": "A,C"})
    with raises_input_error("unknown_field"):
        robotally.read(RUNS, where={"colour": "red"})


@pytest.mark.parametrize(
    ("where", "expected"),
    [({"mass": ">2"}, ["10"]), ({"mass>": 2}, ["2", "10"]), ({"mass<2": ""}, ["0.5"])],
)
def test_where_compares_numbers(where, expected):
    frame = pl.DataFrame({"episode": [1, 2, 3, 4], "success": 1, "mass": ["0.5", "2", "10", None]})
    assert robotally.read(frame, where=where).table["mass"].to_list() == expected


def test_score_is_validated_only_on_request():
    frame = pl.DataFrame({"success": [1, 0], "Score": [0.5, 80], "Train step": ["100", "2000"]})
    episodes = robotally.read(frame)
    assert sorted(episodes.table["score"]) == [0.5, 80]
    assert sorted(episodes.table["training_step"]) == [100, 2000]
    with raises_input_error("invalid_numeric_column") as error:
        episodes.get_numeric_column("score")
    assert error.value.row == 2


def test_label_sheet_joins_on_the_id(tmp_path):
    steps, sheet = write_frame(tmp_path / "steps.parquet", STEPS), tmp_path / "labels.csv"
    sheet.write_text("Episode;Result;Model\nepisode_000000;S;act\n002;F;act\n1;;act\n")
    table = robotally.read(steps, labels=sheet, success_means="S").table
    assert table.select("policy", "outcome").rows() == [
        ("act", outcome) for outcome in ("success", "unlabelled", "failure")
    ]
    for content, code, row in [
        ("1,ok\n2,ok\n3,ok", "episode_id_mismatch", 4),
        ("1,ok\n1,fail", "ambiguous_episode_match", 3),
    ]:
        sheet.write_text(f"episode,result\n{content}")
        with raises_input_error(code) as error:
            robotally.read(steps, labels=sheet)
        assert error.value.row == row


def test_label_sheet_reports_overridden_outcomes(tmp_path):
    (tmp_path / "labels.csv").write_text("episode,result\n0,fail\n1,ok")
    episodes = robotally.read(STEPS.with_columns(success=True), labels=tmp_path / "labels.csv")
    assert episodes.table["outcome"].to_list() == ["failure", "success", "success"]
    assert find_diagnostic(episodes, "outcomes_overridden").values["episode_count"] == 1


def test_each_event_must_match_one_episode():
    events = pl.DataFrame({"Episode": [1, 1, 99], "Time": ["0:20", "0:10", "5"], "Event": "Placed"})
    episodes = robotally.read(robotally.read(RUNS), events=events)
    assert episodes.events["time_s"].to_list() == [10, 20]
    assert find_diagnostic(episodes, "unmatched_events").values["episodes"] == ["99"]
    assert robotally.read(episodes, events=events).events.height == 2
    for runs, invalid_events, code in [
        (RUNS.with_columns(pl.col("episode") % 4), events, "ambiguous_episode_match"),
        (RUNS, events.with_columns(Event=pl.lit("jump")), "invalid_event"),
        (RUNS, events.with_columns(policy=pl.lit("C")), "policy_mismatch"),
        (RUNS, events.with_columns(Time=pl.lit("5000")), "event_after_episode"),
    ]:
        with raises_input_error(code):
            robotally.read(runs, events=invalid_events)


def test_config_gives_each_source_its_options(tmp_path):
    write_frame(tmp_path / "a.csv", RUNS.filter(policy="A").drop("policy"))
    in_minutes = RUNS.filter(policy="B").with_columns(pl.col("duration_s") / 60)
    write_frame(tmp_path / "b.csv", in_minutes.rename({"policy": "who"}))
    config = tmp_path / "robotally.toml"
    config.write_text(
        'version = 1\n[[source]]\npath = "a.csv"\nset.policy = "A"\nrows = "episodes"\n'
        '[[source]]\npath = "b*.csv"\nmap.policy = "who"\nunits.duration_s = "min"\n'
    )
    expected = robotally.throughput(RUNS)["leaderboard"]
    assert robotally.throughput(config)["leaderboard"].equals(expected)
    for content, code in [
        ("version = 2", "unsupported_version"),
        ("[[source]]\npth = 'a'", "schema_mismatch"),
        ("[[source]]\npath = 'c'", "path_not_found"),
        ("a = " + "[" * 9999, "invalid_toml"),
    ]:
        config.write_text(content)
        with raises_input_error(code) as error:
            robotally.read(config)
        assert error.value.file == config


def test_stored_config_of_version_1_opens():
    episodes = robotally.read(Path(__file__).parents[1] / "stored" / "config-v1" / "robotally.toml")
    rows = episodes.table.select("policy", "outcome", "duration_s").rows()
    assert rows == [("act", "success", 120), ("act", "failure", 240)]
    assert episodes.events["time_s"].to_list() == [120]


def test_check_offers_a_mapping_that_works(cli, tmp_path):
    state = pl.concat_list("x", "y", "z", "x", "y", "z", "finger_0", "finger_1")
    frame = STEPS.select("episode", step=(pl.col("t") * 20).round(), state=state, success=True)
    result = cli("check", write_frame(tmp_path / "a.parquet", frame), "--json").json
    options = ["--map", "ee=state[0:3]", "--map", "fingers=state[6:8]", "--rate", "HZ"]
    assert result["method"]["suggested_options"] == options
    mapped = robotally.check(frame, map=dict(o.split("=") for o in options[1:4:2]), rate=20)
    assert {"success", "items", "motion"} <= {*mapped["analyses"].filter("ready")["analysis"]}
    assert ("ee", "state[0:3]") in mapped["columns"].select("field", "read_from").rows()


def test_check_offers_a_template_for_a_grid_of_directories(tmp_path):
    for directory in ("act/clean", "act/dark", "pi0/clean", "pi0/dark"):
        write_frame(tmp_path / directory / "runs.csv", RUNS.rename({"policy": "rig"}))
    result = robotally.check(tmp_path)
    assert result.method["suggested_options"] == ['from_path="{policy}/{condition}"']
    assert find_diagnostic(result, "policy_from_directory").values["columns"] == ["rig"]
