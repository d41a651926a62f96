"""The blocked, balanced, randomised schedule.

It is derived on demand from the plan's secret seed with SHA-256. No file therefore lists the
policy of a run, and no change in a library's random generator can alter a stored study. The
strings that are hashed are part of the stored format.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import lru_cache

from robotally.storage.station.entries import Plan, Policy, Task

_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # no vowels, so that a code is never a word or a month


@dataclass(frozen=True)
class Block:
    """One task and one set-up, and the order in which the policies run on them."""

    task: Task
    setup: dict[str, str]
    policies: tuple[Policy, ...]


def derive_block(plan: Plan, block_index: int) -> Block:
    """Return the block at the 0-based `block_index`.

    Each round of `len(plan.tasks)` blocks contains every task once, and each task uses every
    set-up before it repeats one.
    """
    round_index, index_in_round = divmod(block_index, len(plan.tasks))
    task_index = _shuffle_range(plan.seed, f"tasks {round_index}", len(plan.tasks))[index_in_round]
    setup_count = count_setups(plan)
    cycle_index, index_in_cycle = divmod(round_index, setup_count)
    setup_order = _shuffle_range(plan.seed, f"setups {task_index} {cycle_index}", setup_count)
    setup_index = setup_order[index_in_cycle]
    setup = {}
    for factor in plan.factors:
        setup_index, level_index = divmod(setup_index, len(factor.levels))
        setup[factor.name] = factor.levels[level_index]
    # The sequential test's error rate requires this order to be independent between blocks.
    order = _shuffle_range(plan.seed, f"policies {block_index}", len(plan.policies))
    return Block(plan.tasks[task_index], setup, tuple(plan.policies[index] for index in order))


def count_setups(plan: Plan) -> int:
    """Return the number of combinations of factor levels."""
    return math.prod(len(factor.levels) for factor in plan.factors)


def derive_run_code(plan: Plan, run_number: int, block_index: int, position: int) -> str:
    """Return a code such as "KXP-12". `run_number` is 1-based; the letters depend on the slot."""
    digest = _compute_digest(plan.seed, f"code {run_number} {block_index} {position}")
    letters = "".join(_CODE_LETTERS[byte % len(_CODE_LETTERS)] for byte in digest[:3])
    return f"{letters}-{run_number}"


def derive_study_id(plan: Plan) -> str:
    """Return a public id that distinguishes the studies that a browser opens at one address."""
    return hashlib.sha256(f"study {plan.seed}".encode()).hexdigest()[:12]


@lru_cache(maxsize=512)
def _shuffle_range(seed: str, purpose: str, count: int) -> list[int]:
    return sorted(range(count), key=lambda index: _compute_digest(seed, f"{purpose} {index}"))


def _compute_digest(seed: str, purpose: str) -> bytes:
    return hashlib.sha256(f"{seed} {purpose}".encode()).digest()
