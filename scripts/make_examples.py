"""Write the simulated examples that ship in the package. No robot or real policy is involved.

python scripts/make_examples.py [DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

RATE_HZ = 20
ITEM_COUNT = 8
TIMER_S = 30 * ITEM_COUNT

# Seconds an item, and the probabilities of a drop and of a safety stop at each attempt.
PICKERS = {"human": (9, 0.0, 0.0), "swift": (24, 0.16, 0.012), "steady": (33, 0.04, 0.002)}
CLASSES = {"towels": 0.8, "spoons": 1.0, "scissors": 1.25, "batteries": 1.5}

# Each policy's sensitivity, and each condition's slowdown, noise gain and regrasp probability.
SENSITIVITY = {"swift": 1.0, "steady": 0.2}
CONDITIONS = {
    "baseline": (0.0, 0.0, 0.0),
    "camera": (0.22, 0.5, 0.3),
    "lighting": (0.0, 0.0, 0.0),
    "sensor noise": (0.05, 0.9, 0.08),
}
FAILURE_PROBABILITIES = {"baseline": 0.04, "camera": 0.28, "lighting": 0.06, "sensor noise": 0.16}
GOALS = {
    "bowl to plate": (0.25, 0.2),
    "cube to bin": (-0.2, 0.25),
    "mug to shelf": (0.1, -0.3),
    "can to tray": (-0.25, -0.15),
}


def simulate_tote_runs(rng):
    """Runs under PhAIL v1.0's timer, in blocks that each policy does once, and their events."""
    runs, events = [], []
    for block in range(48):
        task = list(CLASSES)[block % len(CLASSES)]
        for policy in rng.permutation(list(PICKERS)):
            pace, drop_probability, stop_probability = PICKERS[policy]
            episode, run_speed_factor = f"run-{len(runs) + 1:03}", rng.lognormal(0, 0.2)
            time_s, moved, outcome = 0.0, 0, "success"
            while moved < ITEM_COUNT:
                time_s += rng.gamma(4, pace * CLASSES[task] * run_speed_factor / 4)
                if time_s > TIMER_S:
                    time_s, outcome = TIMER_S, "timeout"
                    break
                if rng.random() < stop_probability:
                    outcome = "safety stop"
                    break
                dropped = rng.random() < drop_probability
                moved += not dropped
                events.append((episode, round(time_s, 1), "drop" if dropped else "place"))
            row = (episode, str(policy), "simulated totes", task, block + 1, len(runs) + 1)
            runs.append((*row, outcome, ITEM_COUNT, moved, round(time_s, 1)))
    names = ["episode", "policy", "suite", "task", "block", "order", "outcome"]
    return (
        pl.DataFrame(runs, [*names, "items_total", "items_moved", "duration_s"], orient="row"),
        pl.DataFrame(events, ["episode", "time_s", "kind"], orient="row"),
    )


def insert_drop(state, row):
    """Let the object slip while the hand pauses before `row`, at the top of its first lift."""
    openings = [0.02] * 4 + [0.012, 0.004] + [0.001] * 7 + [0.005, 0.012]
    pause = np.column_stack([np.tile(state[row - 1, :3], (len(openings), 1)), openings])
    return np.insert(state, row, pause, axis=0)


def simulate_rollout(rng, goal, slowdown, noise_gain, regrasps, succeeds):
    """Reach, grasp, carry and release, as minimum-jerk moves between waypoints."""
    item = np.array([0.0, 0.0, 0.02]) + rng.normal(0, 0.015, 3) * [1, 1, 0]
    above, end = item + np.array([0, 0, 0.1]), np.array([*goal, 0.08])
    moves = [(item, 0.08, 0.9), (item, 0.02, 0.3)]
    moves += [(above, 0.02, 0.4), (item, 0.08, 0.4), (item, 0.02, 0.3)] * regrasps
    moves += [(end if succeeds else above, 0.02, 1.3), (end if succeeds else above, 0.08, 0.3)]
    pace = (1 + slowdown) * rng.lognormal(0, 0.06)
    states = [np.array([[-0.1, 0.0, 0.3, 0.08]])]
    for target, opening, seconds in moves:
        phase = np.linspace(0, 1, max(round(seconds * pace * RATE_HZ), 2) + 1)[1:, None]
        blend = 10 * phase**3 - 15 * phase**4 + 6 * phase**5
        states.append(states[-1][-1] + blend * (np.append(target, opening) - states[-1][-1]))
    state = np.concatenate(states)
    tremor = rng.normal(0, 0.0016 * (1 + noise_gain) * rng.lognormal(0, 0.1), (len(state) + 4, 3))
    smoothed = np.stack([np.convolve(axis, np.hanning(7)[1:-1] / 3, "valid") for axis in tremor.T])
    state[:, :3] += smoothed.T
    if regrasps:
        state = insert_drop(state, sum(map(len, states[:4])))
    x, y, z, _ = state.T
    joints = [np.arctan2(y, x + 0.5), 2 * np.hypot(y, x + 0.5) - z, 1.5 - 3 * z + x]
    signals = {"ee_x (m)": x, "ee_y (m)": y, "ee_z (m)": z, "gripper (m)": state[:, 3]}
    signals |= {f"joint_{i} (rad)": angle for i, angle in enumerate(joints)}
    return {"t": np.arange(len(x)) / RATE_HZ} | {n: v.round(5) for n, v in signals.items()}


def simulate_tabletop_steps(rng):
    """Two policies with similar success rates, one far more sensitive to perturbations."""
    frames = []
    for policy, sensitivity in SENSITIVITY.items():
        for condition, (slowdown, noise_gain, regrasp) in CONDITIONS.items():
            for task, goal in GOALS.items():
                for episode in range(16):
                    succeeds = bool(rng.random() > FAILURE_PROBABILITIES[condition])
                    regrasps = int(rng.random() < 0.02 + regrasp * sensitivity)
                    steps = simulate_rollout(
                        rng,
                        goal,
                        slowdown * sensitivity,
                        noise_gain * sensitivity,
                        regrasps,
                        succeeds,
                    )
                    labels = {"policy": policy, "suite": "simulated tabletop", "task": task}
                    labels |= {"condition": condition, "episode": episode, "success": succeeds}
                    frames.append(pl.DataFrame(labels | steps))
    return pl.concat(frames)


def write_examples(directory):
    runs, events = simulate_tote_runs(np.random.default_rng(1))
    runs.write_csv(directory / "runs.csv")
    events.write_csv(directory / "events.csv")
    steps = simulate_tabletop_steps(np.random.default_rng(2))
    steps.write_parquet(directory / "steps.parquet", compression_level=19)


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "src" / "robotally" / "examples"
    write_examples(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
