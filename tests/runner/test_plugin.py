"""The vla-eval plug-in and its configs."""

import ast
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from robotally.suites.libero_plus import CATEGORIES

METRICS = {
    "duration_s",
    "jerk_mean",
    "jerk_p95",
    "joint_jerk_mean",
    "path_length",
    "joint_path_length",
    "gripper_travel",
}


@pytest.fixture
def plugin_directory(cli, tmp_path):
    cli("plugin", "plug in", cwd=tmp_path)
    return tmp_path / "plug in"


def test_configs_follow_published_protocol(plugin_directory):
    baseline, perturbed = (
        yaml.safe_load((plugin_directory / name).read_text())
        for name in ("baseline.yaml", "perturbed.yaml")
    )
    suites = ["libero_spatial", "libero_object", "libero_goal", "libero_10"]
    assert [(b["params"]["suite"], b["episodes_per_task"]) for b in baseline["benchmarks"]] == [
        (suite, 50) for suite in suites
    ]
    assert {
        (b["params"]["suite"], b["params"]["category"]): b["episodes_per_task"]
        for b in perturbed["benchmarks"]
    } == {(s, c): 1 if c == "Objects Layout" else 2 for s in suites for c in CATEGORIES}
    assert len({b["subname"] for b in perturbed["benchmarks"]}) == 28
    mounted = perturbed["docker"]["volumes"][0].split(":")[0]
    assert Path(mounted).samefile(plugin_directory / "robotally_libero.py")


def test_plugin_needs_only_python_3_8_and_vla_eval(plugin_directory):
    tree = ast.parse((plugin_directory / "robotally_libero.py").read_text(), feature_version=(3, 8))
    imported = {
        (getattr(node, "module", None) or node.names[0].name).split(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imported == {"numpy", "vla_eval"}


def test_edited_config_is_not_overwritten(cli, plugin_directory):
    cli("plugin", plugin_directory)
    (plugin_directory / "baseline.yaml").write_text("edited")
    assert "baseline.yaml" in cli("plugin", plugin_directory, status=2).stderr
    assert (plugin_directory / "baseline.yaml").read_text() == "edited"


@pytest.mark.slow
def test_real_vla_eval_gives_all_seven_metrics(cli, plugin_directory, tmp_path):
    expected_conditions = {"Camera Viewpoints", "Robot Initial States"}
    results = tmp_path / "scripted"
    for name, variable in [
        ("baseline.yaml", "ROBOTALLY_LIBERO_PYTHON"),
        ("perturbed.yaml", "ROBOTALLY_LIBERO_PLUS_PYTHON"),
    ]:
        if variable not in os.environ:
            pytest.skip(f"{variable} does not name a Python that has vla-eval and the simulator")
        config = yaml.safe_load((plugin_directory / name).read_text())
        config["benchmarks"] = [
            {**entry, "max_tasks": 1, "episodes_per_task": 2}
            for entry in config["benchmarks"]
            if entry["params"]["suite"] == "libero_spatial"
            and entry["params"].get("category", "Camera Viewpoints") in expected_conditions
        ]
        (tmp_path / name).write_text(yaml.safe_dump(config))
        script = Path(__file__).with_name("vla_eval_session.py")
        subprocess.run(
            [os.environ[variable], script, "-c", tmp_path / name, "--output-dir", results],
            env={**os.environ, "PYTHONPATH": str(plugin_directory)},
            check=True,
        )
    shifts = cli("robustness", results, "--json").json["tables"]["shifts"]
    for condition in expected_conditions:
        rows = [row for row in shifts if row["condition"] == condition]
        assert {row["metric"] for row in rows if row["change_pct"] is not None} >= METRICS
