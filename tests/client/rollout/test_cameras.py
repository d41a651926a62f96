import numpy as np
from support.studies import collect_trajectories, record_and_read

STUDY = """
episodes = 1
[environment]
kind = "metaworld"
tasks = ["pick-place-v3"]
cameras = ["topview"]
image_size = 96
max_steps = 20
[policies]
open_loop = "policies:OpenLoop"
visual = "policies:approach_goal_marker"
[conditions]
camera = { camera_pose = 15 }
lighting = { lighting = 0.6 }
background = { background = 0.8 }
noise = { image_noise = 0.1 }
zero = { lighting = 0 }
"""
POLICIES = """
import numpy as np

class OpenLoop:
    call_count = 0
    def __call__(self, observation):
        np.save(f"image{self.call_count}.npy", observation["topview_image"])
        self.call_count += 1
        return np.tile([0.3, 1, -1, 1], (20, 1))

def approach_goal_marker(observation):
    red, green, blue = observation["topview_image"].astype(float).transpose(2, 0, 1)
    row, column = np.unravel_index(np.argmax(blue - np.maximum(red, green)), blue.shape)
    return np.tile([(column - 48) / 48, (48 - row) / 48, 0, 0], (10, 1))
"""


def test_visual_perturbations_change_images_but_not_dynamics(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "policies.py").write_text(POLICIES)
    episodes = record_and_read(tmp_path / "study.toml")
    assert set(episodes.table["outcome"]) == {"timeout"}
    baseline, *perturbed, zero_strength = (np.load(tmp_path / f"image{n}.npy") for n in range(6))
    for image in perturbed:
        assert np.abs(image.astype(int) - baseline).mean() > 5
    np.testing.assert_array_equal(zero_strength, baseline)
    trajectories = collect_trajectories(episodes)
    joints = {
        key: trajectories[row, "joints"]
        for row, key in enumerate(episodes.table.select("policy", "condition").rows())
    }
    for condition in ("camera", "lighting", "background", "noise"):
        expected = joints["open_loop", "baseline"]
        np.testing.assert_array_equal(joints["open_loop", condition], expected)
    assert np.abs(joints["visual", "camera"] - joints["visual", "baseline"]).max() > 1e-3
