"""The same steps, laid out in each ordinary way, give the same metrics."""

import datetime
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.diagnostics import raises_input_error
from support.simulate import build_step_study

import robotally
from robotally.readers.tabular import step_stream

STEPS = build_step_study(0, policies="ab", episodes=3)
LISTS = STEPS.with_columns(
    state=pl.concat_list("x", "y", "z", "finger_0", "finger_1"), q=pl.concat_list("q0", "q1")
)
LISTS = LISTS.drop("x", "y", "z", "finger_0", "finger_1", "q0", "q1")
MAP = {"ee": "state[0:3]", "fingers": "state[3:]"}


def assert_same_metrics(*sources, **options):
    actual = robotally.motion(*sources, **options)["episodes"]
    assert_frame_equal(actual, robotally.motion(STEPS)["episodes"], rel_tol=1e-9)


@pytest.fixture(autouse=True, params=[pytest.param(250_000, marks=pytest.mark.slow), 100])
def chunk_row_count(request, monkeypatch):
    """Small chunks split episodes, as large files do."""
    monkeypatch.setattr(step_stream, "BATCH_ROWS", request.param)
    monkeypatch.setattr(step_stream, "_WINDOW_ROWS", 3 * request.param)
    monkeypatch.setattr(step_stream, "_BUCKET_ROWS", request.param)
    monkeypatch.setattr(step_stream, "_MAX_UNSPILLED_BYTES", request.param)


@pytest.mark.parametrize("order", ["shuffled", "reversed", "interleaved"])
def test_row_order_does_not_matter(tmp_path, order):
    rows = {
        "shuffled": STEPS.sample(fraction=1, shuffle=True, seed=1),
        "reversed": STEPS.reverse(),
        "interleaved": STEPS.sort("t"),
    }
    rows[order].write_csv(tmp_path / "steps.csv")
    assert_same_metrics(tmp_path)


def test_read_list_columns(tmp_path):
    assert_same_metrics(LISTS, map=MAP)
    assert_same_metrics(LISTS.to_pandas(), map=MAP)
    assert_same_metrics(LISTS.with_columns(pl.col("state").list.to_array(5)), map=MAP)
    LISTS.write_ndjson(tmp_path / "a.jsonl")
    assert_same_metrics(tmp_path / "a.jsonl", map=MAP)
    json_lists = LISTS.with_columns(
        pl.Series(c, map(json.dumps, LISTS[c].to_list())) for c in ("state", "q")
    )
    json_lists.write_csv(tmp_path / "a.csv")
    assert_same_metrics(tmp_path / "a.csv", map=MAP)


def test_read_decimal_commas(tmp_path):
    STEPS.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True)
    assert_same_metrics(tmp_path)


def test_episode_may_span_files(tmp_path):
    for number, part in enumerate(STEPS.iter_slices(77)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    assert_same_metrics(tmp_path)


def test_read_labels_from_directories(tmp_path):
    STEPS.write_parquet(tmp_path / "hive", partition_by=["policy", "task"])
    assert_same_metrics(tmp_path / "hive")
    for (policy, task, episode), part in STEPS.group_by("policy", "task", "episode"):
        (tmp_path / "tree" / policy / task).mkdir(parents=True, exist_ok=True)
        part.drop("policy", "task", "episode").write_csv(
            tmp_path / "tree" / policy / task / f"{episode}.csv"
        )
    assert_same_metrics(tmp_path / "tree", from_path="{policy}/{task}")


def test_run_sheet_joins_its_steps(tmp_path):
    labels = ["policy", "task", "episode"]
    STEPS.drop("success", "condition").write_parquet(tmp_path / "steps.parquet")
    STEPS.select(*labels, "condition", "success").unique().write_csv(tmp_path / "runs.csv")
    assert_same_metrics(tmp_path)


def test_read_units_and_date_clocks():
    millimetres = STEPS.with_columns(pl.col("x", "y", "z", "t") * 1000)
    assert_same_metrics(
        millimetres.rename({"x": "X (mm)", "y": "Y (mm)", "z": "Z (mm)", "t": "Time [ms]"})
    )
    dated = pl.lit(datetime.datetime(2027, 1, 1)) + pl.duration(
        milliseconds=(pl.col("t") * 1000).round()
    )
    assert_same_metrics(STEPS.with_columns(t=dated))
    assert_same_metrics(STEPS.with_columns(t=dated.dt.to_string("%Y-%m-%d %H:%M:%S%.3f")))
    assert_same_metrics(STEPS.with_columns(t=dated.dt.epoch("ns")))


def test_filter_does_not_change_remaining_episodes():
    expected = robotally.motion(STEPS)["episodes"].filter(task="task 1")
    assert_frame_equal(robotally.motion(STEPS, where={"task": "Task 1"})["episodes"], expected)


def test_reused_ids_need_a_distinguishing_column():
    with raises_input_error("repeated_step"):
        robotally.motion(STEPS.rename({"task": "scene"}))
    assert (
        len(robotally.read(STEPS.rename({"task": "scene"}), map={"episode": "scene,episode"})) == 18
    )
    assert len(robotally.read(STEPS.rename({"task": "seed"}))) == 18


def test_invalid_mapping_is_rejected():
    for mapping, code in [
        ({"ee": "state[3:6]"}, "index_out_of_range"),
        ({"ee": "state[0:2]"}, "invalid_signal_width"),
        ({"ee": "pose[0:3]"}, "unknown_column"),
        ({"hand": "state"}, "unknown_field"),
    ]:
        with raises_input_error(code):
            robotally.motion(LISTS, map=mapping)
    ragged = LISTS.with_columns(
        state=pl.when(pl.int_range(pl.len()) == 50).then([1.0]).otherwise("state")
    )
    with raises_input_error("ragged_vector") as error:
        robotally.motion(ragged, map=MAP)
    assert error.value.row == 51


def test_missing_signal_is_null_for_its_policy():
    partial = LISTS.with_columns(q=pl.when(pl.col("policy") == "a").then("q"))
    summary = robotally.motion(partial, map=MAP)["summary"]
    assert summary["joint_path_length"].is_null().to_list() == [False, True]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_error_names_its_own_file_and_row(tmp_path, kind):
    for number, part in enumerate(STEPS.partition_by("policy", "task", maintain_order=True)):
        part[5, "y"] = None if number == 3 else part[5, "y"]
        getattr(part, f"write_{kind}")(tmp_path / f"{number}.{kind}")
    with raises_input_error("non_finite_signal") as error:
        robotally.motion(tmp_path)
    assert (error.value.file, error.value.row) == (
        str(tmp_path / f"3.{kind}"),
        7 if kind == "csv" else 6,
    )
