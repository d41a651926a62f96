"""A waypoint policy for LIBERO-Spatial. It reads the objects' true positions."""

import numpy as np

POSITION_KEYS = ("robot0_eef_pos", "akita_black_bowl_1_pos", "plate_1_pos")
RIM_OFFSET = np.array([0, 0.05, 0])
UP = np.array([0, 0, 1.0])


class BowlPolicy:
    def reset(self):
        self.waypoints = None

    def __call__(self, observation):
        hand, bowl, plate = (np.array(observation[key]) for key in POSITION_KEYS)
        if self.waypoints is None:
            # Each waypoint: the target position, the gripper command and the dwell time in steps.
            self.waypoints = [
                [bowl + RIM_OFFSET + 0.12 * UP, -1, 1],
                [bowl + RIM_OFFSET + 0.025 * UP, -1, 1],
                [bowl + RIM_OFFSET + 0.025 * UP, 1, 8],
                [bowl + RIM_OFFSET + 0.13 * UP, 1, 1],
                [plate + RIM_OFFSET + 0.13 * UP, 1, 1],
                [plate + RIM_OFFSET + 0.04 * UP, 1, 1],
                [plate + RIM_OFFSET + 0.04 * UP, -1, 10_000],
            ]
        target, gripper, _ = waypoint = self.waypoints[0]
        waypoint[2] -= np.linalg.norm(target - hand) < 0.015
        if not waypoint[2]:
            self.waypoints.pop(0)
        return np.array([*np.clip(15 * (target - hand), -1, 1), 0, 0, 0, gripper])
