"""Baseline: success rates for each task from a LIBERO log, with one regex search for each line."""

import re
import sys
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

MESSAGE = re.compile(r"Task: (.*)|Success: (True|False)|(Caught exception|Episode error)")
task, has_error = "", False
episodes, successes, errors = Counter(), Counter(), Counter()
with Path(sys.argv[1]).open(encoding="utf-8", errors="replace") as lines:
    for match in filter(None, map(MESSAGE.search, lines)):
        if match[1]:
            task, has_error = match[1].strip(), False
        elif match[3]:
            has_error = True
        else:
            episodes[task] += 1
            successes[task] += match[2] == "True" and not has_error
            errors[task] += has_error
for task, count in episodes.items():
    interval = binomtest(successes[task], count).proportion_ci(method="wilson")
    print(task, successes[task], errors[task], count, interval)
