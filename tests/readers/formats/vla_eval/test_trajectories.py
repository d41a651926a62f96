"""The trajectories in a vla-eval run."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import find_diagnostic, raises_input_error
from support.study import build_study
from support.write_harness import (
    VlaEvalRun,
    build_plugin_rows,
    build_stock_rows,
    build_vla_eval_run,
)

from robotally.core.errors import InputError
from robotally.kinematics.measure import measure_episodes
from robotally.readers.pipeline import read


def compute_metrics(*paths, **options):
    return measure_episodes(read(*paths, **options)).table


def read_signal(path, name, **options):
    """Return each episode's samples, in table order."""
    samples_by_row = {}
    for _, rows, batch in read(path, **options).iter_batches([name]):
        parts = np.split(np.transpose(batch.signals[name]), batch.offsets[1:-1])
        samples_by_row.update(zip(rows, parts, strict=True))
    return [samples_by_row[row] for row in sorted(samples_by_row)]


def build_cubic_rows(count, rate=20):
    return [{"eef_pos": [(i / rate) ** 3, 0, 0]} for i in range(count)]


def test_libero_rate_ignores_config_hz(tmp_path):
    table = compute_metrics(
        VlaEvalRun(hz=10.0).add_episode(rows=build_cubic_rows(30)).write_recording(tmp_path)
    )
    assert table["jerk_mean"][0] == pytest.approx(6.0)
    assert table["duration_s"][0] == 1.5
    assert table["joint_jerk_mean"][0] is None


def test_other_benchmark_requires_rate(tmp_path):
    path = (
        VlaEvalRun("mine:Arm")
        .add_episode(rows=build_cubic_rows(30, 50), suite=None)
        .write_recording(tmp_path)
    )
    with raises_input_error("missing_rate"):
        compute_metrics(path)
    assert compute_metrics(path, rate=50)["jerk_mean"][0] == pytest.approx(6.0)


def test_sim_time_overrides_rate_and_wall_time_does_not(tmp_path):
    for key, rate in [("sim_time", 50), ("timestamp", 20)]:
        rows = [row | {key: i / 50} for i, row in enumerate(build_cubic_rows(30, rate))]
        table = compute_metrics(VlaEvalRun().add_episode(rows=rows).write_recording(tmp_path / key))
        assert table.select("jerk_mean", "duration_s").row(0) == pytest.approx((6.0, 30 / rate))


def test_plugin_adds_initial_sample(tmp_path):
    (episode,) = build_study(1)
    path = (
        VlaEvalRun().add_episode(rows=build_plugin_rows(episode, start=7)).write_recording(tmp_path)
    )
    np.testing.assert_array_equal(read_signal(path, "joints")[0], episode.joints)
    np.testing.assert_array_equal(read_signal(path, "fingers")[0], episode.fingers)
    assert compute_metrics(path).select("start", "initial_row", "duration_s").row(0) == (
        "7",
        True,
        2.0,
    )


@pytest.mark.parametrize("count", [10, 2501])
def test_extra_row_is_initial_sample(count, tmp_path):
    table = compute_metrics(
        VlaEvalRun()
        .add_episode(rows=build_cubic_rows(count), steps=count - 1)
        .write_recording(tmp_path)
    )
    assert table.select("initial_row", "duration_s").row(0) == (True, (count - 1) / 20)


def test_plugin_and_stock_class_give_equal_metrics(tmp_path):
    build_vla_eval_run(build_study()).write_recording(tmp_path / "stock")
    build_vla_eval_run(build_study(), build_plugin_rows).write_recording(tmp_path / "plug-in")
    table = compute_metrics(tmp_path).select(
        "duration_s", "jerk_mean", "path_length", "gripper_travel"
    )
    np.testing.assert_allclose(table[:6], table[6:], rtol=1e-12)


def test_fields_on_separate_rows_give_one_sample_per_step(tmp_path):
    (episode,) = build_study(1)
    pairs = zip(build_stock_rows(episode), episode.joints[1:].tolist(), strict=True)
    rows = [row for stock, joints in pairs for row in (stock, {"joint_pos": joints})]
    path = VlaEvalRun().add_episode(rows=rows, steps=episode.steps).write_recording(tmp_path)
    np.testing.assert_array_equal(read_signal(path, "joints")[0], episode.joints[1:])
    np.testing.assert_array_equal(read_signal(path, "ee")[0], episode.ee[1:])
    assert compute_metrics(path)["duration_s"][0] == 2.0


def test_sparse_field_raises(tmp_path):
    rows = [row if i % 2 else {"reward": 0} for i, row in enumerate(build_cubic_rows(30))]
    path = VlaEvalRun().add_episode(rows=rows).write_recording(tmp_path)
    assert len(read(path)) == 1
    with raises_input_error("sample_count_mismatch") as error:
        compute_metrics(path)
    expected = {"field": "eef_pos", "sample_count": 15, "expected_count": 30}
    assert error.value.values == {"episode": 0, **expected}


@pytest.mark.parametrize("value", [[1, 2], [1, 2, 3, 4], [], "far", 3, [1, "a", 2], [[1, 2], [3]]])
@pytest.mark.parametrize("step", [0, 5])
def test_field_shape_change_raises(value, step, tmp_path):
    rows = build_cubic_rows(10)
    rows[step] = {"eef_pos": value}
    path = (
        VlaEvalRun()
        .add_episode(rows=build_cubic_rows(10))
        .add_episode(number=1, rows=rows)
        .write_recording(tmp_path)
    )
    with raises_input_error("field_shape_mismatch") as error:
        compute_metrics(path)
    assert error.value.values == {"episode": 1, "field": "eef_pos", "width": 3}


def test_nan_raises_only_in_used_field(tmp_path):
    run = VlaEvalRun()
    for number, field in enumerate(["value", "eef_pos"]):
        rows = build_cubic_rows(10)
        rows[4] |= {field: [float("nan"), float("-inf"), 0], "note": "NaN"}
        run.add_episode(number=number, rows=rows)
    path = run.write_recording(tmp_path)
    assert compute_metrics(path, where={"start": 0})["jerk_mean"][0] == pytest.approx(6.0)
    with pytest.raises(InputError, match=r"NaN.*sample 4 .*ep0001"):
        compute_metrics(path)


def test_nested_field_with_same_name_is_ignored(tmp_path):
    rows = [
        {"server": {"eef_pos": [9, 9, 9]}, "text": '"eef_pos": [8]'} | row
        for row in build_cubic_rows(9)
    ]
    assert compute_metrics(VlaEvalRun().add_episode(rows=rows).write_recording(tmp_path))[
        "jerk_mean"
    ][0] == pytest.approx(6)


@given(
    st.lists(
        st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3),
        min_size=1,
    )
)
def test_floats_decode_exactly(tmp_path_factory, values):
    run = VlaEvalRun().add_episode(rows=[{"eef_pos": value} for value in values])
    assert (
        read_signal(run.write_recording(tmp_path_factory.mktemp("run")), "ee")[0].tolist() == values
    )


def test_episodes_keep_steps_across_batches(tmp_path, child_processes):
    episodes = build_study(30)
    samples_by_row = read_signal(
        build_vla_eval_run(episodes).write_recording(tmp_path), "ee", where={"outcome": "success"}
    )
    for samples, episode in zip(samples_by_row, [e for e in episodes if e.success], strict=True):
        np.testing.assert_array_equal(samples, episode.ee[1:])


@pytest.mark.parametrize(
    "sql",
    [
        "",
        "ANALYZE",
        "CREATE INDEX by_episode ON step_rows (sid, eid)",
        "CREATE TABLE keyless AS SELECT * FROM step_rows ORDER BY rowid; DROP TABLE step_rows;"
        "ALTER TABLE keyless RENAME TO step_rows",
    ],
)
def test_step_order_is_independent_of_query_plan(sql, tmp_path):
    path = VlaEvalRun().add_episode(rows=build_cubic_rows(30)).write_recording(tmp_path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"UPDATE step_rows SET rowid = 100 + step_id * 7 % 30; {sql}")
    assert compute_metrics(path)["jerk_mean"][0] == pytest.approx(6.0)


@pytest.mark.parametrize(("width", "count"), [(3, 70_000), (15, 16), (16, 15), (40, 300)])
def test_any_field_width_and_step_count_decodes_exactly(width, count, tmp_path):
    values = np.random.default_rng(0).integers(-9, 9, (count, width)) / 2
    # Write integers without a decimal point; a scalar zero is a sample too.
    rows = [{"wide": [v if v % 1 else int(v) for v in row], "jaw": 0} for row in values.tolist()]
    path = VlaEvalRun().add_episode(rows=rows).write_recording(tmp_path)
    mapped = {"ee": f"wide[{width - 3}:]", "gripper": "jaw"}
    np.testing.assert_array_equal(read_signal(path, "ee", map=mapped)[0], values[:, -3:])
    np.testing.assert_array_equal(read_signal(path, "gripper", map=mapped)[0], np.zeros((count, 1)))


def test_nan_in_clock_raises(tmp_path):
    rows = [row | {"sim_time": i / 20} for i, row in enumerate(build_cubic_rows(10))]
    invalid_rows = [*rows[:-1], rows[-1] | {"sim_time": float("nan")}]
    path = (
        VlaEvalRun()
        .add_episode(rows=rows)
        .add_episode(number=1, rows=invalid_rows)
        .write_recording(tmp_path)
    )
    with raises_input_error("missing_timestamp") as error:
        compute_metrics(path)
    assert "sample 9" in str(error.value)


def test_worker_process_error_names_episode(tmp_path, child_processes):
    run = VlaEvalRun()
    for number in range(6):
        run.add_episode(
            number=number, rows=[*build_cubic_rows(9), {"eef_pos": [0] * (2 if number == 4 else 3)}]
        )
    with raises_input_error("field_shape_mismatch") as error:
        compute_metrics(run.write_recording(tmp_path))
    assert error.value.values == {"episode": 4, "field": "eef_pos", "width": 3}


def test_map_applies_to_entries_that_have_the_field(tmp_path):
    rows = [
        {"proprio": [0, *row["eef_pos"]], "jaw": i % 2}
        for i, row in enumerate(build_cubic_rows(10))
    ]
    VlaEvalRun(name="a").add_episode(rows=rows).write_recording(tmp_path)
    VlaEvalRun(name="b").add_episode(rows=[{"reward": 0}] * 10).write_recording(tmp_path)
    table = compute_metrics(tmp_path, map={"ee": "proprio[1:4]", "gripper": "jaw"})
    assert table["jerk_mean"].to_list() == [pytest.approx(6.0), None]
    assert table["gripper_travel"][0] == 9
    with pytest.raises(InputError, match="not a column"):
        read(tmp_path, map={"ee": "absent"})


def test_libero_axis_angle_is_rejected(tmp_path):
    with raises_input_error("axis_angle_signal"):
        read(
            build_vla_eval_run(build_study()).write_recording(tmp_path),
            map={"joints": "state[0:7]"},
        )


def test_two_arms_raise_only_for_motion(tmp_path):
    rows = [
        {"left_eef_pos": row["eef_pos"], "right_eef_pos": [0, 0, 0]} for row in build_cubic_rows(10)
    ]
    path = VlaEvalRun().add_episode(rows=rows).write_recording(tmp_path)
    assert len(read(path)) == 1
    with pytest.raises(InputError, match="arm"):
        compute_metrics(path)
    assert compute_metrics(path, arm="left")["jerk_mean"][0] == pytest.approx(6.0)


def test_custom_export_name_is_resolved_from_aggregate(tmp_path):
    settings = {
        "output_dir": "/workspace/results/episodes",
        "filename_stem": "{name}-{episode_idx:02d}",
    }
    run = VlaEvalRun(recording=settings).add_episode(rows=build_cubic_rows(10))
    run.episodes[0]["file"] = "episodes/lift-00.jsonl"
    run.write_aggregate(tmp_path)
    exported = run.write_exports(tmp_path)
    assert compute_metrics(tmp_path)["jerk_mean"].to_list() == [pytest.approx(6.0)]
    with raises_input_error("unidentified_export"):
        read(exported)


def test_exports_alone_give_durations(tmp_path):
    episodes = read(build_vla_eval_run(build_study(2)).write_exports(tmp_path))
    assert measure_episodes(episodes, ["duration_s"]).table["duration_s"].to_list() == [2.0, 2.05]


def test_export_with_missing_lines_raises(tmp_path):
    run = build_vla_eval_run(build_study())
    run.write_aggregate(tmp_path)
    last_export = max(run.write_exports(tmp_path).glob("*/*"))
    last_export.write_text("".join(last_export.read_text().splitlines(keepends=True)[:-2]))
    with raises_input_error("sample_count_mismatch") as error:
        compute_metrics(tmp_path)
    assert error.value.file == last_export
    assert (error.value.values["sample_count"], error.value.values["expected_count"]) == (43, 45)


def test_damaged_export_beside_recording_is_reported(tmp_path):
    run = build_vla_eval_run(build_study())
    run.write_recording(tmp_path)
    last_export = max(run.write_exports(tmp_path).glob("*/*"))
    last_export.write_text(last_export.read_text()[:-9])
    episodes = read(tmp_path)
    assert len(episodes) == 6
    assert find_diagnostic(episodes, "damaged_export").values["export"] == str(last_export)


@pytest.mark.parametrize("text", ['{"state": [1, ', "[]", "\x1e", "[" * 100_000])
def test_invalid_step_json_raises(text, tmp_path):
    path = build_vla_eval_run(build_study()).write_recording(tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE step_rows SET fields = ? WHERE rowid = 100", [text])
    with raises_input_error("invalid_json") as error:
        compute_metrics(path)
    assert error.value.file == path


def test_real_recording_matches_reference_computation(samples):
    directory = samples / "vla_eval/libero_scripted"
    table = compute_metrics(directory)
    file = directory / "episodes/Libero_baseline/task0000_ep0000_success.jsonl"
    positions = [json.loads(line)["eef_pos"] for line in file.read_text().splitlines()]
    jerk = np.linalg.norm(np.diff(positions, 3, axis=0), axis=1).mean() * 20**3
    row = table.filter(episode="Libero_baseline/task0000/ep0000").row(0, named=True)
    assert (row["jerk_mean"], row["duration_s"]) == (pytest.approx(jerk), 4.5)
    metrics = ["duration_s", "jerk_mean", "joint_jerk_mean", "gripper_travel"]
    assert table.select(metrics).equals(compute_metrics(*directory.glob("*.json")).select(metrics))
    exports_only = compute_metrics(directory / "episodes")
    np.testing.assert_allclose(np.sort(exports_only[metrics], 0), np.sort(table[metrics], 0))


def test_robustness_detects_noise_in_real_run(samples, cli):
    result = cli("robustness", samples / "vla_eval/libero_scripted", "--json").json
    shifts = {(row["condition"], row["metric"]): row for row in result["tables"]["shifts"]}
    noise = shifts["obs_noise", "jerk_mean"]
    assert noise["change_pct_low"] > 0
    assert noise["tasks_increased"] == noise["tasks"] == 3
