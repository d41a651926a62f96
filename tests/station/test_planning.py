import pytest
from support.diagnostics import raises_input_error
from support.station import build_test_plan

from robotally.readers.formats.station.diagnostics import describe_budget
from robotally.station.planning import save_plan
from robotally.station.study import open_study
from robotally.storage.station.schedule import derive_block


def test_each_study_has_a_new_seed(cli, tmp_path):
    seeds = set()
    for name in "ab":
        cli("station", "new", tmp_path / name, "--policy", "p", "--task", "t")
        with open_study(tmp_path / name) as study:
            seeds.add(study.history.plan.seed)
    assert len(seeds) == 2


@pytest.mark.parametrize(
    ("options", "code", "detail"),
    [
        ({"policies": ["ACT", " act"]}, "duplicate_name", ""),
        ({"policies": ["=lan"]}, "blank_name", ""),
        ({"policies": [f"p{n}" for n in range(21)]}, "invalid_plan", "<= 20"),
        ({"policies": ["\udcff"]}, "invalid_plan", ""),
        ({"tasks": ["Towels=many"]}, "invalid_plan", "items"),
        ({"tasks": ["Towels=0"]}, "invalid_plan", "items"),
        ({"factors": ["Policy=a,b"]}, "reserved_factor_name", ""),
        ({"factors": ["tote"]}, "blank_name", ""),
        ({"factors": [f"f{n}=a,b,c,d" for n in range(7)]}, "too_many_setups", ""),
        ({"budget": 0}, "invalid_plan", "budget"),
        ({"alpha": float("nan")}, "invalid_plan", "alpha"),
        ({"seconds_per_item": 0}, "invalid_plan", "seconds_per_item"),
        ({"start": ["go {policy}"]}, "unpaired_command", ""),
        ({"start": ["go"], "stop": ["halt"]}, "identical_start_commands", ""),
        ({"start": ["zebra=go"], "stop": ["halt"]}, "missing_command", ""),
        ({"start": ["go {policy} && x"], "stop": ["halt"]}, "shell_operator_in_command", ""),
        ({"start": ["go '{policy}"], "stop": ["halt"]}, "invalid_command", ""),
    ],
)
def test_invalid_plan_is_rejected(options, code, detail):
    with raises_input_error(code) as error:
        build_test_plan(**options)
    assert detail in error.value.cause


def test_options_accept_irregular_whitespace_and_quoting():
    plan = build_test_plan(
        policies=["zebra = LAN, 1 hop", "quokka"],
        tasks=["Wooden  spoons = 6", "Towels"],
        factors=["Tote side= left, right"],
        start=["zebra=go --checkpoint='my runs/1'", "run --model={policy}"],
        stop=["halt"],
    )
    assert plan.policies[0].serving == "LAN, 1 hop"
    assert plan.policies[0].start == ("go", "--checkpoint=my runs/1")
    assert plan.policies[1].start == ("run", "--model={policy}")
    assert [(task.name, task.items) for task in plan.tasks] == [("Wooden spoons", 6), ("Towels", 3)]
    assert derive_block(plan, 0).setup["tote_side"] in ("left", "right")


def test_only_commands_can_change_after_the_first_run(driver):
    save_plan(driver.directory, build_test_plan(budget=7))
    driver.advance_clock(0)
    assert driver.study.history.plan.budget == 7
    driver.start_run()
    with raises_input_error("plan_is_fixed"):
        save_plan(driver.directory, build_test_plan(budget=8))
    save_plan(
        driver.directory,
        build_test_plan("another seed", budget=7, start=["go {policy}"], stop=["halt"]),
    )
    driver.advance_clock(0)
    history = driver.study.history
    assert (history.plan.seed, history.plan.policies[0].stop) == ("seed", ("halt",))
    assert history.command_changes == [1]


def test_non_empty_directory_is_rejected(tmp_path):
    (tmp_path / "runs.csv").write_text("policy\n")
    with raises_input_error("directory_not_empty"):
        save_plan(tmp_path, build_test_plan())
    assert [file.name for file in tmp_path.iterdir()] == ["runs.csv"]


def test_budget_that_cannot_name_a_winner_gets_a_warning(cli, directory):
    options = ["--policy", "a", "--policy", "b", "--task", "t", "--score", "success"]
    assert "Warning" in cli("station", "new", directory, *options, "--budget", 5).stdout
    assert "Warning" not in cli("station", "new", directory, *options).stdout


@pytest.mark.parametrize(
    ("score", "seconds_per_tap"),
    [
        ("success", 1),
        ("completion", 1),
        ("uph", 0.03),
        ("time_to_success", 0.03),
        ("uph_wins", 1),
    ],
)
def test_minimum_budget_is_the_smallest_with_a_winner(create_driver, score, seconds_per_tap):
    (warning,) = describe_budget(build_test_plan(budget=1, score=score))
    min_budget = warning.values["min_budget"]
    for budget in (min_budget - 1, min_budget):
        driver = create_driver(budget=budget, score=score)
        while driver.study.phase != "done":
            driver.complete_run(lambda run: 3 * (run.policy == "zebra"), seconds_per_tap)
        (test,) = driver.study.decision.get_tests().values()
        assert (test.state == "a") == (budget == min_budget)
