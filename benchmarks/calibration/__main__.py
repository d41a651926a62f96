"""Print the measured level of every test and coverage of every interval, as Markdown tables.

Exits with 1 if a figure misses its bound by more than the error of the simulation.
"""

import argparse
import importlib
import sys

from benchmarks.calibration.rows import format_tables

# Modules with `simulate_rows(trial_count)`, and optionally `format_details(trial_count)`.
PARTS = ["fixed", "stalls", "sequential", "planning", "robustness", "trend"]


def run_calibration() -> int:
    """Run the parts named on the command line, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default all")
    parser.add_argument("--trials", type=int, default=1000, help="simulated studies per figure")
    arguments, is_met = parser.parse_args(), True
    for name in arguments.parts or PARTS:
        part = importlib.import_module(f"benchmarks.calibration.{name}")
        rows = list(part.simulate_rows(arguments.trials))
        tables = list(format_tables(rows))
        if hasattr(part, "format_details"):
            tables += part.format_details(arguments.trials)
        print(f"## {name}", *tables, sep="\n\n", end="\n\n", flush=True)
        is_met &= all(row.is_met for row in rows)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(run_calibration())
