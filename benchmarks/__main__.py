"""Generate seeded inputs, time every case, and print a Markdown table."""

import argparse
import importlib
import pkgutil
import tempfile
from pathlib import Path

from benchmarks import cases
from benchmarks.harness import measure_case

areas = [module.name for module in pkgutil.iter_modules(cases.__path__)]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("areas", nargs="*", default=areas, help=f"any of: {', '.join(areas)}")
parser.add_argument("--size", choices=["small", "large", "both"], default="both")
parser.add_argument("--only", default="", help="time only the cases whose name has this text")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument(
    "--directory", type=Path, default=Path(tempfile.gettempdir()) / "robotally-bench"
)
options = parser.parse_args()

print("| Work | Way | Seconds | CPU seconds | Peak MB | Time over the first |")
print("|---|---|--:|--:|--:|--:|")
for area in options.areas:
    module = importlib.import_module(f"benchmarks.cases.{area}")
    for large in {"small": [False], "large": [True], "both": [False, True]}[options.size]:
        options.directory.mkdir(parents=True, exist_ok=True)
        for case in module.iter_cases(options.directory, large):
            if options.only not in case.name:
                continue
            timings = measure_case(case, options.repeats)
            first = next(iter(timings.values()))
            for label, timing in timings.items():
                print(
                    f"| {case.name if timing is first else ''} | {label} | {timing.seconds:.3g} "
                    f"| {timing.cpu_seconds:.3g} | {timing.peak_mb:.0f} "
                    f"| {timing.seconds / first.seconds:.2f} |",
                    flush=True,
                )
