from collections import Counter
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, chisquare
from support.station import build_test_plan

from robotally.storage.station.schedule import derive_block


@given(st.text("abc", min_size=1), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3))
def test_schedule_is_blocked_and_balanced(seed, policies, tasks, levels):
    plan = build_test_plan(
        seed,
        policies=[f"p{n}" for n in range(policies)],
        tasks=[f"t{n}" for n in range(tasks)],
        factors=["tote=left,right", "camera=" + ",".join("xyz"[:levels])],
    )
    cells = tasks * 2 * levels
    blocks = [derive_block(plan, number) for number in range(2 * cells)]
    assert all(Counter(block.policies) == Counter(plan.policies) for block in blocks)
    for first in range(0, len(blocks), tasks):
        assert {block.task for block in blocks[first : first + tasks]} == set(plan.tasks)
    for cycle in (blocks[:cells], blocks[cells:]):
        assert len({(block.task, *block.setup.values()) for block in cycle}) == cells


def test_policy_order_is_uniform_and_independent_between_blocks():
    three = build_test_plan(policies=["a", "b", "c"])
    orders = Counter(derive_block(three, number).policies for number in range(3000))
    assert len(orders) == 6
    assert chisquare(list(orders.values())).pvalue > 0.01
    two = build_test_plan()
    firsts = [derive_block(two, number).policies[0] for number in range(3001)]
    assert binomtest(sum(a == b for a, b in pairwise(firsts)), 3000).pvalue > 0.01


def test_run_codes_are_unique_and_independent_of_the_policy(create_driver):
    driver, swapped = create_driver(), create_driver(policies=["quokka", "zebra"])
    runs, others = ([each.complete_run() for _ in range(12)] for each in (driver, swapped))
    assert len({run.code for run in runs}) == 12
    assert [run.code for run in runs] == [run.code for run in others]
    assert all(a.policy != b.policy for a, b in zip(runs, others, strict=True))
