import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.studies import collect_trajectories, record_and_read

from robotally import read

STUDY = """
episodes = 1
[environment]
kind = "libero"
suite = "libero_spatial"
tasks = [0]
cameras = []
[policies]
scripted = "bowl_policy:BowlPolicy"
[conditions]
layout = { object_layout = 0.02 }
pose = { robot_state = 0.05 }
lag = { latency_ms = 50 }
repeat = { sensor_noise = 0 }
"""


@pytest.mark.slow
def test_runner_and_wrapper_match_stock_libero(tmp_path):
    if "ROBOTALLY_LIBERO_PYTHON" not in os.environ:
        pytest.skip("ROBOTALLY_LIBERO_PYTHON does not name a Python that has LIBERO and the client")
    shutil.copy(Path(__file__).with_name("bowl_policy.py"), tmp_path)
    study = tmp_path / "study.toml"
    study.write_text(f"python = '{os.environ['ROBOTALLY_LIBERO_PYTHON']}'{STUDY}")
    episodes = record_and_read(study)
    trajectories = collect_trajectories(episodes)
    hand = {name: trajectories[row, "ee"] for row, name in enumerate(episodes.table["condition"])}
    assert episodes.table.filter(condition="baseline")["outcome"].item() == "success"
    assert set(episodes.table["rate_hz"]) == {20}
    np.testing.assert_array_equal(hand["repeat"], hand["baseline"])
    assert abs(np.linalg.norm(hand["pose"][:, 0] - hand["baseline"][:, 0]) - 0.05) < 0.005
    assert hand["lag"].shape[1] > hand["baseline"].shape[1]

    script = Path(__file__).with_name("libero_session.py")
    subprocess.run(
        [os.environ["ROBOTALLY_LIBERO_PYTHON"], script, tmp_path],
        check=True,
    )
    wrapped = read(tmp_path / "wrapped")
    assert wrapped.table.select("outcome", "rate_hz").rows() == [("success", 20)]
    assert wrapped.table["task"][0] == episodes.table["task"][0]
    np.testing.assert_allclose(collect_trajectories(wrapped)[0, "ee"], hand["baseline"], atol=1e-4)
