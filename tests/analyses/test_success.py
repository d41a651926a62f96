import polars as pl
import pytest
from scipy import stats
from support.diagnostics import find_diagnostic, get_codes, raises_input_error

import robotally
from robotally.suites.libero_plus import CATEGORIES


def compute_first_row(outcomes, **options):
    result = robotally.success(pl.DataFrame({"policy": "p", "outcome": outcomes}), **options)
    return result["success"].row(0, named=True), result


def test_errors_count_as_failures():
    row, result = compute_first_row(["success"] * 6 + ["fail"] * 2 + ["error"] * 2)
    assert (row["successes"], row["episodes"], row["errors"]) == (6, 10, 2)
    assert (row["rate"], row["rate_without_errors"]) == (0.6, 0.75)
    assert find_diagnostic(result, "harness_errors").values == {"error_count": 2}
    assert row["episodes_without_errors"] == 8
    wilson = stats.binomtest(6, 10).proportion_ci(method="wilson")
    assert (row["rate_low"], row["rate_high"]) == pytest.approx(tuple(wilson))


def test_errors_are_not_dropped_from_the_denominator():
    row, result = compute_first_row(["success"] + ["error"] * 5)
    assert row["rate"] == pytest.approx(1 / 6)
    assert find_diagnostic(result, "harness_errors").severity == "warning"


def test_blank_outcome_is_unlabelled():
    row, _ = compute_first_row(["yes", "no", None])
    assert (row["successes"], row["episodes"], row["unlabelled"]) == (1, 2, 1)


def test_outcome_words_are_not_truthy():
    row, _ = compute_first_row(["Success", "Ran out of time", "Safety"])
    assert (row["successes"], row["timeouts"], row["safety_stops"]) == (1, 1, 1)


def test_unknown_outcome_word_needs_success_means():
    with raises_input_error("unknown_outcome") as error:
        compute_first_row(["S", "F", "G"])
    assert error.value.row == 1
    assert compute_first_row(["S", "F", "G", "s"], success_means="S")[0]["rate"] == 0.5
    assert "unmatched_success_word" in get_codes(
        compute_first_row(["S", "F"], success_means="X")[1]
    )


def test_success_means_does_not_affect_other_sources():
    coded = pl.DataFrame({"policy": "a", "outcome": ["S", "F"]})
    plain = pl.DataFrame({"policy": "b", "success": [True, True]})
    assert robotally.success(coded, plain, success_means="S")["success"]["rate"].to_list() == [
        0.5,
        1,
    ]


def test_completed_status_with_zero_score_is_a_failure():
    frame = pl.DataFrame({"policy": "p", "status": "success", "task_score": [0, 0, 1]})
    assert robotally.success(frame)["success"]["successes"].item() == 1


def test_success_at_any_step_counts():
    frame = pl.DataFrame({"policy": "p", "episode": 1, "step": range(4), "success": [0, 0, 1, 0]})
    result = robotally.success(frame)
    assert result["success"].select("successes", "episodes").row(0) == (1, 1)
    assert "success_at_any_step" in get_codes(result)


def test_training_step_is_not_a_control_step():
    frame = pl.DataFrame({"policy": "p", "step": [1000, 1000, 2000, 2000], "episode": [0, 1, 0, 1]})
    result = robotally.success(frame.with_columns(success=pl.Series([0, 0, 1, 0])), by="step")
    assert result["success"].select("step", "rate").rows() == [("1000", 0.0), ("2000", 0.5)]


def test_missing_outcome_column_gives_null_rate():
    result = robotally.success(pl.DataFrame({"policy": "p", "episode": [1, 2], "reward": 0.5}))
    assert result["success"].select("rate", "unlabelled").row(0) == (None, 2)
    assert "reward" in find_diagnostic(result, "no_outcomes").values["fields"]


def test_single_start_makes_interval_conditional():
    frame = pl.DataFrame({"policy": "p", "start": 7, "success": [True] * 50})
    diagnostic = find_diagnostic(robotally.success(frame), "conditional_interval")
    assert diagnostic.values == {"field": "start"}


def test_max_steps_equalizes_step_limits():
    frame = pl.DataFrame({"policy": ["a", "b", "b"], "success": True, "steps": [200, 210, 250]})
    frame = frame.with_columns(step_limit=pl.Series([220, 280, 280]))
    assert "max_steps=220" in find_diagnostic(robotally.success(frame), "mixed_step_limits").message
    shared = robotally.success(frame, max_steps=220)
    assert shared["success"]["rate"].to_list() == [1, 0.5]
    assert "mixed_step_limits" not in get_codes(shared)


def test_libero_plus_table_has_categories_and_pooled_total():
    task = "pick_up_the_black_bowl_on_the_stove_and_place_it_on_the_plate"
    names = [f"{task}_light_{n}" for n in (1, 2, 3)] + [f"{task}_table_1", task]
    result = robotally.success(
        pl.DataFrame({"policy": "p", "task": names, "success": [1, 1, 1, 0, 1]})
    )
    row = result["libero_plus"].row(0, named=True)
    assert [row[name] for name in CATEGORIES] == [None, None, None, 1, 0, None, None]
    assert row["total"] == 0.75
    assert "pooled_totals" in get_codes(result)
    assert result["tasks"]["task"].n_unique() == 1


def test_serving_arrangements_are_not_merged():
    frame = pl.DataFrame({"policy": "p", "serving": ["near", "far"], "success": [True, False]})
    assert robotally.success(frame)["success"].select("serving", "rate").rows() == [
        ("far", 0),
        ("near", 1),
    ]


def test_first_finding_states_lead_tie_and_dependence_on_errors():
    def get_headline(**outcomes):
        rows = [(policy, word) for policy, words in outcomes.items() for word in words.split()]
        return robotally.success(pl.DataFrame(rows, ["policy", "outcome"], orient="row")).findings[
            0
        ]

    assert "50.0 points ahead of b." in get_headline(a="success success", b="success failure")
    assert "tied with b." in get_headline(a="success failure", b="failure success")
    headline = get_headline(a="success success failure", b="success error error")
    assert "without harness errors b ranks first" in headline
