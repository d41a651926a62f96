"""The labels of vla-eval's runs of LIBERO and its derivatives."""

import pytest
from support.diagnostics import find_diagnostic
from support.study import build_study
from support.write_harness import LIBERO_PLUS, VlaEvalRun, build_plugin_rows

from robotally.readers.pipeline import read
from robotally.suites.libero import TASKS
from robotally.suites.libero_plus import BACKGROUND, LANGUAGE, LIGHT

LIBERO_PRO = "vla_eval.benchmarks.libero_pro.benchmark:LIBEROProBenchmark"
FIRST_TASK, _, CENTER_TASK = TASKS["libero_spatial"][:3]


def read_labels(*paths):
    return read(*paths).table.select("policy", "suite", "task", "condition").rows()


@pytest.mark.parametrize(
    ("plain", "plus"),
    [("pi0", "pi0"), ("pi0/libero", "pi0/libero_plus"), ("libero/pi0", "LIBERO-plus/pi0")],
)
def test_baseline_and_plus_runs_share_tasks(plain, plus, tmp_path):
    VlaEvalRun().add_episode(CENTER_TASK, task_id=2).write_recording(tmp_path / plain, "plain")
    run = VlaEvalRun(LIBERO_PLUS).add_episode(
        f"{CENTER_TASK} table 1", task_id=29, category=BACKGROUND
    )
    for task_id in (1062, 1089):  # two variants can have the same instruction
        run.add_episode("fetch the middle bowl", task_id=task_id, category=LANGUAGE)
    run.write_recording(tmp_path / plus, "plus")
    conditions = [BACKGROUND, LANGUAGE, LANGUAGE, "baseline"]
    assert read_labels(tmp_path) == [("pi0", "libero_spatial", CENTER_TASK, c) for c in conditions]
    assert read(tmp_path).table["variant"].drop_nulls().n_unique() == 3


def test_legacy_paraphrase_has_category_but_no_base_task(tmp_path):
    run = VlaEvalRun(LIBERO_PLUS, params={"suite": "libero_spatial"})
    run.add_episode(f"{FIRST_TASK} light 1").add_episode(f"{FIRST_TASK} light 2").add_episode(
        "fetch the bowl"
    )
    episodes = read(run.write_legacy_results(tmp_path / "results.json"))
    rows = [("fetch the bowl", LANGUAGE), (FIRST_TASK, LIGHT), (FIRST_TASK, LIGHT)]
    assert episodes.table.select("task", "condition").rows() == rows
    assert find_diagnostic(episodes, "unmatched_paraphrases").values == {"episode_count": 1}


def test_ids_of_renumbered_benchmark_are_ignored(tmp_path):
    run = VlaEvalRun(LIBERO_PLUS).add_episode(
        f"{CENTER_TASK} table 1", task_id=0, category=BACKGROUND
    )
    run.add_episode("fetch the bowl", task_id=1062, category=LANGUAGE)
    assert read(run.write_recording(tmp_path)).table["task"].to_list() == [
        "fetch the bowl",
        CENTER_TASK,
    ]


def test_plugin_variant_gives_base_task(tmp_path):
    suffix = "language_2_view_0_0_100_0_0_initstate_0"
    rows = build_plugin_rows(build_study(1)[0], variant=f"{CENTER_TASK.replace(' ', '_')}_{suffix}")
    run = VlaEvalRun("robotally_libero:LIBEROPlusBenchmark").add_episode(
        "fetch the bowl", rows=rows
    )
    table = read(run.write_recording(tmp_path)).table
    assert table.select("task", "condition", "variant").rows() == [(CENTER_TASK, LANGUAGE, suffix)]


def test_errored_episode_keeps_variant_and_base_task(tmp_path):
    rows = build_plugin_rows(
        build_study(1)[0], variant=f"{CENTER_TASK}_language_1_view_0_0_100_0_0_initstate_0"
    )
    context = {"task_id": 1062, "category": LANGUAGE}
    run = VlaEvalRun(LIBERO_PLUS).add_episode("fetch it", rows=rows, **context)
    run.add_episode("fetch it", 1, error="timeout", **context)
    table = read(run.write_recording(tmp_path)).table
    assert table.select("task", "variant").rows() == [(CENTER_TASK, "task_id_1062")] * 2


def test_libero_90_tasks_with_one_instruction_are_distinct(tmp_path):
    run = VlaEvalRun()
    for task_id in (20, 44):
        run.add_episode("turn on the stove", suite="libero_90", task_id=task_id)
    run.add_episode("turn on the stove", suite="libero_goal", task_id=7)
    assert read(run.write_recording(tmp_path)).table["task"].to_list() == [
        "KITCHEN SCENE3 turn on the stove",
        "KITCHEN SCENE9 turn on the stove",
        "turn on the stove",
    ]


@pytest.mark.parametrize("directory", ["pi0", "pi0/libero_pro", "pi0/libero_spatial_lan"])
def test_libero_pro_perturbation_is_condition_of_base_suite(directory, tmp_path):
    VlaEvalRun().add_episode(CENTER_TASK, task_id=2).write_recording(tmp_path / "pi0", "plain")
    run = VlaEvalRun(LIBERO_PRO).add_episode("fetch it", suite="libero_spatial_lan", task_id=2)
    run.write_recording(tmp_path / directory)
    assert read_labels(tmp_path) == [
        ("pi0", "libero_spatial", CENTER_TASK, condition) for condition in ("baseline", "lan")
    ]
    assert read(tmp_path).table["step_limit"].to_list() == [220, 220]


@pytest.mark.parametrize(("perturbation", "expected"), [("Position", "swap"), (None, "baseline")])
def test_libero_pro_condition_comes_from_parameters_without_context(
    perturbation, expected, tmp_path
):
    run = VlaEvalRun(LIBERO_PRO, params={"suite": "libero_goal", "perturbation": perturbation})
    table = read(run.add_episode().write_legacy_results(tmp_path / "results.json")).table
    assert table.select("suite", "condition").rows() == [("libero_goal", expected)]
