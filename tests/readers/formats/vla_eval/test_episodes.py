"""The episodes and outcomes of a vla-eval run."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.study import build_study
from support.write_harness import VlaEvalRun, build_vla_eval_run

from robotally.core.errors import InputError
from robotally.readers.pipeline import read


def count_outcomes(*paths, **options):
    return dict(read(*paths, **options).table["outcome"].value_counts().rows())


def is_unfinished(path):
    return "unfinished_run" in get_codes(read(path))


def write_run(run, file_kind, directory):
    if file_kind == "legacy":
        return run.write_legacy_results(directory / "merged_libero.json")
    return getattr(run, f"write_{file_kind}")(directory)


@pytest.mark.parametrize("file_kind", ["recording", "aggregate", "legacy"])
def test_server_timeout_is_error(file_kind, tmp_path):
    run = VlaEvalRun()
    for number in range(10):
        run.add_episode(
            number=number, success=number < 6, steps=50, error="timeout" * (number >= 8) or None
        )
    episodes = read(write_run(run, file_kind, tmp_path))
    assert episodes.table["outcome"].to_list() == ["success"] * 6 + ["failure"] * 2 + ["error"] * 2
    assert episodes.table["steps"].to_list() == [50] * 8 + [None] * 2
    assert episodes.table["start"].to_list() == [str(number) for number in range(10)]
    assert episodes.table["duration_s"].count() == 0  # elapsed_sec is wall time
    assert find_diagnostic(episodes, "harness_errors").values["counts"] == {"timeout": 2}


def test_error_before_first_step_is_kept(tmp_path):
    run = build_vla_eval_run(build_study(1)).add_episode(number=1, error="env_start")
    run.write_aggregate(tmp_path)
    steps = run.write_exports(tmp_path)
    assert count_outcomes(tmp_path) == {"success": 1, "error": 1}
    assert count_outcomes(steps) == {"success": 1}
    assert "exports_only" in get_codes(read(steps))


def test_benchmark_without_success_is_unlabelled(tmp_path):
    assert count_outcomes(VlaEvalRun().add_episode(success=None).write_recording(tmp_path)) == {
        "unlabelled": 1
    }


def test_run_in_all_formats_counts_once(tmp_path):
    run = build_vla_eval_run(build_study())
    for directory in (tmp_path / "pi0", tmp_path / "exported elsewhere"):
        run.write_aggregate(directory)
        run.write_exports(directory)
    recording = run.write_recording(tmp_path / "pi0")
    table = read(tmp_path, recording).table
    assert table["policy"].to_list() == ["pi0"] * 6
    assert table["episode"].equals(read(tmp_path / "exported elsewhere").table["episode"])


def test_rerun_supersedes_attempt_and_its_export(tmp_path):
    rows = [{"reward": 0.0}]
    for success in (False, True):
        run = VlaEvalRun().add_episode(success=success, rows=rows)
        recording = run.write_recording(tmp_path)
        steps = run.write_exports(tmp_path)
    run.write_aggregate(tmp_path)
    assert count_outcomes(tmp_path) == {"success": 1}
    assert read(tmp_path).excluded == {("superseded_by_rerun", "superseded by a rerun"): 1}
    recording.unlink()
    assert count_outcomes(tmp_path) == {"success": 1}
    unmatched = find_diagnostic(read(tmp_path), "unmatched_exports")
    assert unmatched.values["example"].endswith("task0000_ep0000_fail.jsonl")
    with raises_input_error("ambiguous_attempts"):
        read(steps)


def test_rows_without_task_index_all_count(tmp_path):
    run = VlaEvalRun().add_episode(success=False, task_idx=None).add_episode(task_idx=None)
    assert count_outcomes(run.write_recording(tmp_path)) == {"success": 1, "failure": 1}
    assert "repeated_episode_numbers" in get_codes(read(tmp_path))


def test_export_without_task_indices_counts_once(tmp_path):
    run = VlaEvalRun().add_episode(rows=[{"reward": 0.0}], task_idx=None)
    run.write_aggregate(tmp_path)
    run.write_exports(tmp_path)
    assert len(read(tmp_path)) == 1
    assert "unmatched_exports" in get_codes(read(tmp_path))


def test_tasks_with_equal_names_are_not_reruns(tmp_path):
    assert (
        len(
            read(
                VlaEvalRun().add_episode(task_id=0).add_episode(task_id=1).write_recording(tmp_path)
            )
        )
        == 2
    )


def test_episodes_only_in_aggregate_count(tmp_path):
    run = VlaEvalRun().add_episode()
    run.write_recording(tmp_path)
    run.add_episode(number=1, success=False).write_aggregate(tmp_path)
    assert count_outcomes(tmp_path) == {"success": 1, "failure": 1}
    assert "episodes_missing_from_recording" in get_codes(read(tmp_path))


def test_legacy_shards_count_once_with_merged_file(tmp_path):
    complete = VlaEvalRun()
    for number in range(3):
        complete.add_episode(number=number, error="timeout")
    complete.write_legacy_results(tmp_path / "a" / "merged.json")
    for directory in ("a/shards", "b"):
        for number in range(2):
            shard = VlaEvalRun().add_episode(number=number, error="timeout")
            shard.write_legacy_results(
                tmp_path / directory / f"{number}.json", shard={"id": number, "total": 3}
            )
    assert read(tmp_path).table["policy"].to_list() == ["a"] * 3 + ["b"] * 2
    assert is_unfinished(tmp_path / "b")
    assert not is_unfinished(tmp_path / "a")


@pytest.mark.parametrize(
    ("shards", "queue", "unfinished"),
    [
        ("(0, 1, 1)", None, False),
        ("(0, 1, 0)", None, True),
        ("(0, 2, 1)", None, True),
        ("(0, 2, 0)", "(1), (1)", False),
        ("(0, 1, 1)", "(1), (0)", True),
    ],
)
def test_shard_and_queue_tables_mark_unfinished_run(shards, queue, unfinished, tmp_path):
    with closing(sqlite3.connect(VlaEvalRun().add_episode().write_recording(tmp_path))) as database:
        for table, columns, rows in [
            ("eval_shards", "shard_id, num_shards, complete", shards),
            ("work_queue", "done", queue),
        ]:
            database.execute(
                f"CREATE TABLE {table} (eval_id DEFAULT 'run-LIBEROBenchmark', {columns})"
            )
            if rows:
                database.execute(f"INSERT INTO {table} ({columns}) VALUES {rows}")
        database.commit()
    assert (is_unfinished(tmp_path)) == unfinished


def test_missing_episodes_mark_unfinished_run(tmp_path):
    assert is_unfinished(
        VlaEvalRun(episodes_per_task=2).add_episode().write_recording(tmp_path / "a")
    )
    assert is_unfinished(VlaEvalRun().add_episode().write_aggregate(tmp_path / "b", partial=True))


@pytest.mark.parametrize("file_kind", ["recording", "aggregate"])
def test_run_without_episodes_raises(file_kind, tmp_path):
    path = write_run(VlaEvalRun(), file_kind, tmp_path)
    with raises_input_error("no_episodes") as error:
        read(path)
    assert error.value.file == path


def test_policy_comes_from_directory_and_model_server(tmp_path):
    for directory in ("a", "b"):
        VlaEvalRun().add_episode().write_recording(tmp_path / directory)
    for server in ("OFT", "Pi0"):
        VlaEvalRun(server=server).add_episode().write_recording(tmp_path / "c", server)
    assert read(tmp_path).table["policy"].to_list() == ["a", "b", "c/OFT", "c/Pi0"]


def test_distinct_seeds_are_pooled_and_repeated_seed_raises(tmp_path):
    for seed in (1, 2):
        VlaEvalRun(params={"seed": seed}).add_episode(steps=5).write_recording(tmp_path, seed)
    assert len(read(tmp_path)) == 2
    VlaEvalRun(params={"seed": 2}).add_episode(steps=6).write_recording(tmp_path, "again")
    with pytest.raises(InputError, match="recording-again"):
        read(tmp_path)


def test_entries_with_equal_labels_are_reported(tmp_path):
    for name in ("clean", "noisy"):
        VlaEvalRun(name=name).add_episode().write_recording(tmp_path)
    pooled = find_diagnostic(read(tmp_path), "benchmark_entries_pooled")
    assert pooled.values["entries"] == ["clean", "noisy"]
    table = read(tmp_path, map={"condition": "benchmark"}).table
    assert table["condition"].to_list() == ["clean", "noisy"]


def test_context_keys_do_not_override_fields(tmp_path):
    run = VlaEvalRun().add_episode(
        duration_s=30, outcome="odd", _key=1, camera="left", gain=float("nan")
    )
    row = read(run.write_recording(tmp_path)).table.row(0, named=True)
    assert (row["duration_s"], row["outcome"], row["camera"]) == (None, "success", "left")


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 220),
        ({"params": {"max_steps": 99}}, 99),
        ({"params": {"max_steps": 99}, "max_steps": 10}, 10),
        ({"benchmark": "mine:Libero"}, None),
    ],
)
def test_step_limit_precedence(settings, limit, tmp_path):
    assert (
        read(VlaEvalRun(**settings).add_episode().write_recording(tmp_path)).table["step_limit"][0]
        == limit
    )


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_recording_is_readable_during_write(mode, tmp_path):
    path = tmp_path / "recording-live #1?.sqlite"
    with closing(sqlite3.connect(path, timeout=0)) as writer:
        writer.execute(f"PRAGMA journal_mode = {mode}")
        build_vla_eval_run(build_study()).insert_into(writer)
        writer.execute("DELETE FROM episode_results")  # an uncommitted transaction
        episodes = read(tmp_path)
        writer.rollback()
        batches = episodes.iter_batches(["ee"])
        assert len(next(batches)[1]) == len(episodes) == 6
        VlaEvalRun().add_episode("another").insert_into(
            writer
        )  # the suspended reader holds no lock
        assert len(read(tmp_path)) == 7


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal"]])
def test_wal_recording_leaves_directory_unchanged(suffixes, tmp_path):
    path, copy = tmp_path / "recording-a.sqlite", tmp_path / "copy"
    copy.mkdir()
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA journal_mode = wal")
        VlaEvalRun().add_episode().insert_into(writer)
        writer.execute("PRAGMA wal_checkpoint")
        VlaEvalRun().add_episode(number=1).insert_into(writer)
        for suffix in suffixes:
            shutil.copy(f"{path}{suffix}", copy)
    before = {file: file.read_bytes() for file in copy.iterdir()}
    assert len(read(copy)) == len(suffixes)
    assert {file: file.read_bytes() for file in copy.iterdir()} == before


def test_hot_journal_raises(tmp_path):
    path, copy = build_vla_eval_run(build_study()).write_recording(tmp_path), tmp_path / "copy"
    copy.mkdir()
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA cache_size = 1")
        writer.execute("UPDATE step_rows SET fields = fields || fields")
        for suffix in ("", "-journal"):
            shutil.copy(f"{path}{suffix}", copy)
    with raises_input_error("interrupted_transaction"):
        read(copy)


@pytest.mark.parametrize("file_kind", ["recording", "aggregate", "legacy"])
@pytest.mark.parametrize("size", [0, 10, 0.5, 4096, -1])
def test_truncated_file_raises(file_kind, size, tmp_path):
    path = write_run(build_vla_eval_run(build_study(40, 4)), file_kind, tmp_path / "cut")
    build_vla_eval_run(build_study()).write_recording(tmp_path / "whole")
    complete = path.read_bytes()
    path.write_bytes(complete[: len(complete) // 2 if size == 0.5 else size])
    with raises_input_error(
        "damaged_database" if file_kind == "recording" else "invalid_json"
    ) as error:
        read(tmp_path)
    assert error.value.file == path


def test_schema_mismatch_names_json_path(tmp_path):
    path = VlaEvalRun().add_episode().write_aggregate(tmp_path)
    document = json.loads(path.read_text())
    document["tasks"][0]["episodes"][0]["steps"] = "many"
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"tasks\[0\].episodes\[0\].steps"):
        read(path)


def test_real_legacy_results(samples, cli):
    rows = cli("success", samples / "vla_eval/old_schema/pi0", "--json").json["tables"]["success"]
    (spatial,) = (row for row in rows if row["suite"] == "libero_spatial")
    assert (spatial["successes"], spatial["episodes"], spatial["errors"]) == (463, 500, 30)
    policies = read(samples / "vla_eval/old_schema").table["policy"]
    assert dict(policies.value_counts().rows()) == {"oft": 2000, "pi0": 2000, "xvla": 2000}


def test_real_recording_with_reruns_equals_its_aggregate(samples):
    stub = samples / "vla_eval/stub"
    columns = ["task", "condition", "variant", "episode", "outcome", "steps"]
    table = read(stub).table.select(columns)
    assert table.equals(read(*stub.glob("*.json")).table.select(columns))
    assert count_outcomes(stub) == {"success": 9, "error": 1}
    assert "missing_initial_states" in get_codes(read(stub))


def test_robotwin_config_is_condition_and_seed_is_start(tmp_path):
    for config in ("demo_clean", "demo_randomized"):
        run = VlaEvalRun("robotwin:RoboTwinBenchmark", config, params={"task_config": config})
        run.add_episode(suite="robotwin", seed=100_003).write_recording(tmp_path / "dp/robotwin")
    assert read(tmp_path).table.select("policy", "condition", "start").rows() == [
        ("dp", "baseline", "seed100003"),
        ("dp", "demo_randomized", "seed100003"),
    ]
