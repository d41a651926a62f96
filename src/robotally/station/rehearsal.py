"""A short practice study, whose simulated robot is an animation on the page."""

import random
import secrets
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from robotally.station.planning import build_plan, save_plan
from robotally.station.robots import Robot, RobotStatus
from robotally.station.study import open_study
from robotally.storage.station.entries import Plan, Policy, Task
from robotally.storage.station.history import Run
from robotally.storage.station.layout import LOG_FILE

_MAX_ITEM_COUNT = 3
_TARGET_RUN_COUNT = 6


def prepare_rehearsal(directory: Path) -> Path:
    """Return the station to rehearse in.

    That is `directory` if it is new or holds an unfinished rehearsal, and otherwise a new
    subdirectory. Simulated runs never enter the log of a real study.
    """
    if (directory / LOG_FILE).exists():
        with open_study(directory) as study:
            plan, is_resumable = study.plan, study.phase != "done" and study.history.is_blind
        if plan.rehearsal and is_resumable:
            return directory
        candidates = (directory / f"rehearsal-{number}" for number in count(1))
        directory = next(path for path in candidates if not path.exists())
    else:
        plan = build_plan(
            policies=["simulated-quick", "simulated-clumsy"],
            tasks=["Towels", "Batteries"],
            factors=["tote_side=left,right"],
        )
    plan = replace(
        plan,
        policies=tuple(Policy(policy.name, "simulated") for policy in plan.policies),
        tasks=tuple(Task(task.name, min(task.items, _MAX_ITEM_COUNT)) for task in plan.tasks),
        budget=max(1, _TARGET_RUN_COUNT // len(plan.policies)),
        seed=secrets.token_hex(16),
        rehearsal=True,
    )
    save_plan(directory, plan)
    return directory


def simulate_moves(plan: Plan, run: Run) -> list[dict[str, object]]:
    """Return the simulated move of each item: its kind, and its start and end in seconds."""
    rng = random.Random(f"{plan.seed} {run.code}")
    is_weak = [policy.name for policy in plan.policies].index(run.policy) % 2
    moves: list[dict[str, object]] = []
    end_s = 2.0
    for item in range(run.task.items):
        begin_s, end_s = end_s, end_s + rng.uniform(8, 11) + 3 * is_weak
        kind = "drop" if rng.random() < 0.05 + 0.25 * is_weak else "place"
        moves.append({"item": item, "kind": kind, "begin_s": begin_s, "end_s": end_s})
    return moves


class SimulatedRobot(Robot):
    """A robot that is always ready. The page animates `simulate_moves`."""

    def get_status(self) -> RobotStatus:
        return RobotStatus(True, "Simulated robot ready")
