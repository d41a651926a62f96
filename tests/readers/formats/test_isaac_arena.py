"""Isaac Lab Arena's episode results."""

from support.write_results import count_successes, write_arena_results

from robotally.readers.pipeline import read


def test_episodes_of_parallel_environments_and_rebuilds_all_count(tmp_path):
    records = [{"env_id": index % 2, "success": index < 3} for index in range(4)]
    write_arena_results(tmp_path / "pi0/episode_results_rebuild0.jsonl", records)
    later = {"success": None, "timestamp": "2026-03-02T10:00:00"}
    write_arena_results(tmp_path / "pi0/episode_results_rebuild1.jsonl", [later])
    assert count_successes(read(tmp_path), "policy", "outcome") == {
        ("pi0", "success"): (3, 3),
        ("pi0", "failure"): (0, 1),
        ("pi0", "unlabelled"): (0, 1),
    }


def test_job_names_of_a_grid_give_the_policies(tmp_path):
    for task in ("cup_in_bin", "stack"):
        for policy in ("pi0", "cosmos_v2"):
            record = {"job_name": f"{task}_{policy}", "language_instruction": task, "success": True}
            write_arena_results(tmp_path / record["job_name"] / "episode_results.jsonl", [record])
    assert count_successes(read(tmp_path)) == {"pi0": (2, 2), "cosmos_v2": (2, 2)}


def test_progress_is_score_and_variations_are_columns(tmp_path):
    record = {
        "success": False,
        "progress": {"overall_score": 0.5},
        "variations": {"camera": [1, 2]},
    }
    table = read(write_arena_results(tmp_path / "results.jsonl", [record])).table
    assert (float(table["score"][0]), float(table["variations.camera.1"][0])) == (0.5, 2)
