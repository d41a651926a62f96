import random
from collections import Counter

import numpy as np
import pytest
from support.diagnostics import find_diagnostic

from robotally import compare
from robotally.readers.pipeline import read
from robotally.stats.elimination import simulate_studies
from robotally.stats.sequential import SCORE_KIND_BY_METRIC
from robotally.storage.station.decision import Decision


@pytest.mark.parametrize("score", [*SCORE_KIND_BY_METRIC, "uph_wins"])
@pytest.mark.parametrize("skill", [0.7, 0.97])
def test_station_verdict_matches_sequential_compare(create_driver, score, skill):
    driver, rng = create_driver(score=score, budget=40), random.Random(f"{score} {skill}")
    skills = {"zebra": skill, "quokka": 0.7}

    def draw_count(run):
        return sum(rng.random() < skills[run.policy] for _ in range(3))

    while driver.study.phase != "done":
        driver.complete_run(
            draw_count, seconds_per_tap=lambda run: rng.uniform(2, 6) / skills[run.policy]
        )
        earlier = rng.choice(list(driver.study.history.runs.values()))
        if earlier.is_scored and rng.random() < 0.1:
            driver.send_request("void", run=earlier.code, reason="rig")
        elif earlier.is_scored and earlier.result.outcome != "failure" and rng.random() < 0.1:
            driver.send_request(
                "correct", run=earlier.code, items_moved=2, outcome="failure", reason="oh"
            )
    (test,) = driver.study.decision.get_tests().values()
    driver.study.record_unblinding("")
    episodes, policies = read(driver.directory), ["zebra", "quokka"]
    result = compare(episodes, policies=policies, metric=score, sequential=True, max_pairs=40)
    assert compare(episodes, policies=policies)["comparison"].equals(result["comparison"])
    (row,) = result["comparison"].to_dicts()
    assert row["verdict"] == test.state.replace("undecided", "unresolved")
    sign = -1 if score == "time_to_success" else 1  # the test reports the seconds saved
    assert (row["pairs"], row["p"], sign * row["difference"]) == (
        test.pairs,
        test.p,
        test.difference,
    )


def test_all_pairs_rule_runs_until_every_pair_is_decided(create_driver):
    driver = create_driver(
        policies=["good", "twin", "poor"], score="success", budget=100, eliminate=False
    )
    while driver.study.phase != "done":
        driver.complete_run(moved=lambda run: 0 if run.policy == "poor" else 3)
    tests = driver.study.decision.get_tests()
    assert [test.state for test in tests.values()] == ["undecided", "a", "a"]
    assert sum(test.alpha for test in tests.values()) == pytest.approx(0.05)
    assert len(driver.study.history.runs) == 3 * tests["good", "twin"].pairs < 300


def run_to_completion(driver, get_count):
    while driver.study.phase != "done":
        driver.complete_run(get_count)
    return Counter(run.policy for run in driver.study.history.runs.values() if run.is_scored)


def test_elimination_stops_running_a_policy_that_loses(create_driver):
    driver = create_driver(policies=["good", "twin", "poor"], score="success", budget=100)
    run_counts = run_to_completion(driver, lambda run: 3 * (run.policy != "poor"))
    assert run_counts["poor"] < run_counts["good"] == run_counts["twin"]
    driver.study.record_unblinding("")
    values = find_diagnostic(read(driver.directory), "station_elimination").values
    assert values == {"survivors": ["good", "twin"], "eliminated": ["poor"]}


@pytest.mark.parametrize("seed", range(4))
def test_station_agrees_with_the_simulation(create_driver, seed):
    rates = {"a": 0.2, "b": 0.5, "c": 0.6, "d": 0.9}
    rng = np.random.default_rng(seed)
    successes = [
        dict(zip(rates, rng.random(4) < [*rates.values()], strict=True)) for _ in range(40)
    ]
    driver = create_driver(policies=list(rates), score="success", items=1)
    run_counts = run_to_completion(driver, lambda run: int(successes[run.block][run.policy]))
    expected = simulate_studies(list(rates.values()), 40, trial_count=1, seed=seed)
    assert run_counts.total() == expected.mean_run_count
    assert (driver.study.decision.list_survivors() == ["d"]) == expected.best_named_rate


def test_correction_returns_an_eliminated_policy_at_the_current_block(create_driver):
    driver = create_driver(policies=["good", "twin", "poor"], score="success", budget=100)
    study = driver.study
    while study.decision.count_complete_blocks() < 16:
        driver.complete_run(lambda run: 3 * (run.policy != "poor"))
    assert study.decision.list_survivors() == ["good", "twin"]
    for run in list(study.history.runs.values()):
        if run.policy == "poor":
            driver.send_request("correct", run.code, items_moved=3, outcome="success", reason="x")
    runs = [driver.complete_run() for _ in range(4)]
    assert [run.block for run in runs] == [15, 16, 16, 16]
    assert Counter(run.policy for run in runs) == {"poor": 2, "good": 1, "twin": 1}


@pytest.mark.parametrize("seed", range(4))
def test_incremental_decision_equals_a_replay(create_driver, seed):
    rng, rates = random.Random(seed), {"a": 0.1, "b": 0.5, "c": 0.8, "d": 0.9}
    driver = create_driver(policies=list(rates), score="success", items=1, budget=30)
    study = driver.study
    while study.phase != "done":
        driver.complete_run(lambda run: int(rng.random() < rates[run.policy]))
        run = rng.choice(list(study.history.runs.values()))
        if run.is_scored and rng.random() < 0.1:
            driver.send_request("void", run.code, reason="rig")
        elif run.is_scored and not run.result.count and rng.random() < 0.2:
            driver.send_request("correct", run.code, items_moved=1, outcome="success", reason="x")
        assert Decision(study.history).find_next_slot() == study.decision.find_next_slot()
    scored_runs = [run for run in study.history.runs.values() if run.is_scored]
    assert len({(run.block, run.policy) for run in scored_runs}) == len(scored_runs)
