import json
import os
import subprocess
import sys

import pytest
from support.documents import MARKUP_LABELS, build_item_runs
from support.simulate import ARTICLE

import robotally

LOG_TO_MLFLOW = """
import json, sys, mlflow
mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run() as run:
    mlflow.log_metrics(json.load(sys.stdin))
json.dump(mlflow.get_run(run.info.run_id).data.metrics, sys.stdout)
"""


def test_names_do_not_depend_on_other_rows():
    scalars = robotally.throughput(ARTICLE).to_scalars()
    alone = robotally.throughput(ARTICLE, where={"policy": "A"}).to_scalars()
    assert (
        scalars["leaderboard/A/uph"]
        == alone["leaderboard/A/uph"]
        == pytest.approx(137.14, abs=0.01)
    )


def test_gate_outcome_is_a_scalar():
    assert (
        robotally.compare(ARTICLE, policies=["A", "B"], not_worse_by=0.01).to_scalars()["passed"]
        == 0
    )


def test_mlflow_accepts_every_name(tmp_path):
    policies = [*MARKUP_LABELS, "..", "a b", "a_b", "a/b", "long " * 60]
    scalars = robotally.throughput(build_item_runs(policies, ["x" * 300, "y"], runs=2)).to_scalars()
    assert sum(name.endswith("/rank") for name in scalars) == len(policies)
    no_telemetry = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    process = subprocess.run(
        [sys.executable, "-c", LOG_TO_MLFLOW],
        input=json.dumps(scalars),
        cwd=tmp_path,
        env=os.environ | no_telemetry,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-2000:]
    assert json.loads(process.stdout) == scalars
