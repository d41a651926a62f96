"""SimplerEnv's video names."""

from support.diagnostics import raises_input_error
from support.write_results import write_simpler_video

from robotally.readers.pipeline import read


def test_names_give_outcomes_and_labels(tmp_path):
    write_simpler_video(tmp_path / "rt1", "success_obj_-0.35_0.2_n_lift_3", "Grasp-v0_upright_True")
    write_simpler_video(tmp_path / "rt1", "failure_obj_episode_1_success_False", overlay="None")
    write_simpler_video(tmp_path / "octo", "failure_obj_episode_1")
    assert read(tmp_path).table.select("policy", "suite", "task", "variant", "outcome").rows() == [
        ("octo", "visual matching", "PutCup-v0", "table", "failure"),
        ("rt1", "variant aggregation", "PutCup-v0", "table", "failure"),
        ("rt1", "visual matching", "Grasp-v0", "table/upright_True", "success"),
    ]


def test_videos_left_by_an_earlier_run_are_not_counted_again(tmp_path):
    for statistic in (True, False):
        write_simpler_video(tmp_path, f"failure_obj_episode_1_grasped_{statistic}")
    assert len(read(tmp_path)) == 1
    write_simpler_video(tmp_path, "success_obj_episode_1_grasped_True")
    with raises_input_error("ambiguous_attempts"):
        read(tmp_path)
