"""diffusion_policy's eval_log.json."""

from support.diagnostics import get_codes, raises_input_error
from support.write_results import build_diffusion_log, write_json

from robotally.readers.pipeline import read


def test_only_full_reward_is_success_and_reward_is_score(tmp_path):
    rewards = [1.0, 0.98, 0.0, 0.99999999]
    episodes = read(write_json(tmp_path / "eval_log.json", build_diffusion_log(rewards)))
    assert episodes.table["outcome"].to_list() == ["success", "failure", "failure", "success"]
    assert episodes.table["score"].cast(float).to_list() == rewards
    assert "fractional_scores" in get_codes(episodes)


def test_dense_rewards_are_unlabelled(tmp_path):
    episodes = read(write_json(tmp_path / "eval_log.json", build_diffusion_log([1.0, 7.5])))
    assert episodes.table["outcome"].to_list() == ["unlabelled"] * 2


def test_missing_episode_raises(tmp_path):
    log = build_diffusion_log([1.0, 0.0])
    del log["test/sim_max_reward_100001"]
    with raises_input_error("log_totals_mismatch"):
        read(write_json(tmp_path / "eval_log.json", log))
