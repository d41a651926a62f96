"""The planned stopping rule: which run comes next, and the verdicts so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, compress, islice

import numpy as np

from robotally.episodes.batch import Ints
from robotally.stats import elimination, sequential_comparison
from robotally.stats.sequential_comparison import SequentialComparison
from robotally.stats.stopping import A_WINS, B_WINS, CONTINUE, UNDECIDED
from robotally.storage.station.entries import Plan
from robotally.storage.station.history import History, Run
from robotally.storage.station.schedule import derive_block

_SUFFICIENT_BUDGET = 100  # 100 wins in a row have a probability of 1e-30 between equal policies
_STATE_CODES = {"continue": CONTINUE, "a": A_WINS, "b": B_WINS, "undecided": UNDECIDED}


def compute_pair_alpha(plan: Plan) -> float:
    """Return the two-sided alpha of each pair's test."""
    return elimination.compute_pair_alpha(plan.alpha, len(plan.policies), eliminate=plan.eliminate)


def can_name_winner(plan: Plan) -> bool:
    """Return whether a policy that wins every block would get a verdict within the budget."""
    if plan.budget >= _SUFFICIENT_BUDGET:
        return True
    # Time to success favours the shortest runs. The interval of UPH is narrowest for the longest.
    for time_fraction in (0.001, 1):
        test = _create_test(plan)
        while test.state == "continue":
            task = derive_block(plan, test.pairs).task
            items, limit_s = task.items, plan.compute_time_limit(task)
            best = sequential_comparison.Run(
                True, items, items, time_fraction * limit_s, limit_s, 1
            )
            worst = sequential_comparison.Run(False, 0, items, limit_s, limit_s, 0)
            test.update(best, worst, task.name)
        if test.state == "a":
            return True
    return False


@dataclass
class _PendingBlock:
    """A block that has begun, and that the tests have not used yet."""

    policies: set[str] = field(default_factory=set)  # those with a run, voided or not
    scored_runs: dict[str, Run] = field(default_factory=dict)  # by policy


class Decision:
    """One sequential test for each pair of policies, updated as each block becomes complete.

    A correction or a void of a confirmed run replays the study from its first block. If that
    reverses an elimination, the policy rejoins at the current block.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._cache_key: object = None

    def get_tests(self) -> dict[tuple[str, str], SequentialComparison]:
        """Return the test of each pair of policy names, in the plan's order."""
        self._process_new_runs()
        return self._tests

    def list_survivors(self) -> list[str]:
        """Return the policies that have lost no test."""
        self._process_new_runs()
        is_survivor = elimination.find_survivors(self._encode_states(), len(self._names))
        return list(compress(self._names, is_survivor))

    def count_complete_blocks(self) -> int:
        self._process_new_runs()
        return self._block_count - len(self._pending_blocks)

    def find_next_slot(self) -> tuple[int, int] | None:
        """Return the (block, position) of the next run, or None if the study is complete."""
        self._process_new_runs()
        history = self._history
        for block in self._iter_candidate_blocks():
            required = self._get_required_policies(block)
            for position, policy in enumerate(derive_block(history.plan, block).policies):
                if policy.name in required and (block, position) not in history.scored_slots:
                    return block, position
        return None

    def _iter_candidate_blocks(self) -> Iterator[int]:
        """Yield the current block, then the blocks with a voided run, then a new block."""
        if (run := self._history.last_run) and run.block in self._pending_blocks:
            yield run.block
        yield from self._pending_blocks
        if self._block_count < self._history.plan.budget:
            yield self._block_count

    def _get_required_policies(self, block: int) -> set[str]:
        if block >= self._block_count - 1:
            return self._active
        return self._active & self._pending_blocks[block].policies

    def _process_new_runs(self) -> None:
        history = self._history
        cache_key = (history.plan, sum(a.previous_result is not None for a in history.amendments))
        # A replay can take seconds, which must not delay a request that stops the robot.
        is_running = (last_run := history.last_run) and last_run.is_open and not last_run.end
        if self._cache_key is None or (cache_key != self._cache_key and not is_running):
            self._reset_tests()
            self._cache_key = cache_key
        for run in islice(history.runs.values(), self._processed_run_count, None):
            if run.is_open:
                break
            self._processed_run_count += 1
            self._add_run(run)

    def _reset_tests(self) -> None:
        plan = self._history.plan
        self._names = [policy.name for policy in plan.policies]
        self._tests = {pair: _create_test(plan) for pair in combinations(self._names, 2)}
        self._active = set(self._names)
        self._processed_run_count = 0
        self._block_count = 0  # of the blocks that have begun
        self._pending_blocks: dict[int, _PendingBlock] = {}  # in ascending order

    def _add_run(self, run: Run) -> None:
        if run.block >= self._block_count:
            self._block_count = run.block + 1
            self._pending_blocks[run.block] = _PendingBlock()
        if pending := self._pending_blocks.get(run.block):
            pending.policies.add(run.policy)
            if run.is_scored:
                pending.scored_runs[run.policy] = run
        # An elimination can complete a block that was waiting for a voided run of that policy.
        while (block := self._find_complete_block()) is not None:
            self._update_tests(self._pending_blocks.pop(block).scored_runs)

    def _find_complete_block(self) -> int | None:
        for block, pending in self._pending_blocks.items():
            if self._get_required_policies(block) <= pending.scored_runs.keys():
                return block
        return None

    def _update_tests(self, runs: dict[str, Run]) -> None:
        plan, has_changed = self._history.plan, False
        converted = {name: _convert_run(plan, runs[name]) for name in self._active & runs.keys()}
        for (a, b), test in self._tests.items():
            if test.state == "continue" and a in converted and b in converted:
                has_changed |= (
                    test.update(converted[a], converted[b], runs[a].task.name) != "continue"
                )
        if has_changed:
            is_active = elimination.find_active_policies(
                self._encode_states(), len(self._names), eliminate=plan.eliminate
            )
            self._active = set(compress(self._names, is_active))

    def _encode_states(self) -> Ints:
        return np.array([_STATE_CODES[test.state] for test in self._tests.values()], np.int64)


def _create_test(plan: Plan) -> SequentialComparison:
    alpha = compute_pair_alpha(plan)
    return SequentialComparison(plan.score, plan.budget, alpha, plan.rule_version)


def _convert_run(plan: Plan, run: Run) -> sequential_comparison.Run:
    assert run.result is not None
    return sequential_comparison.Run(
        success=run.result.outcome == "success",
        items_moved=run.result.items_moved,
        items_total=run.task.items,
        duration_s=run.duration_s,
        time_limit_s=plan.compute_time_limit(run.task),
        score=run.score,
    )
