"""Baseline: success rates with Wilson intervals from a harness's JSON results."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from scipy.stats import binomtest

flags = defaultdict(list)
for path in Path(sys.argv[1]).rglob("*.json"):
    result = json.loads(path.read_text())
    for task in result.get("tasks", []):
        flags[path.parent.name] += [episode["metrics"]["success"] for episode in task["episodes"]]
    for task in result.get("per_task", []):
        flags[path.parent.name] += task["metrics"]["successes"]
    for scene in result.get("samples", []):
        flags[result["eval"]["policy"]] += [e.get("success_at_end") == 1 for e in scene["epochs"]]
for policy, policy_flags in sorted(flags.items()):
    print(
        policy,
        sum(policy_flags),
        len(policy_flags),
        binomtest(sum(policy_flags), len(policy_flags)).proportion_ci(method="wilson"),
    )
