"""Generate sheets, step logs and directories whose true counts are known.

A case varies the layout, clutter, spelling, sort order, extra columns, container and copies.
`python -m support.table_generator FIRST_SEED COUNT` prints every wrong case, and the totals.
"""

import csv
import json
import math
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path

import polars as pl
from support.tables import count_by_policy, write_workbook

import robotally

POLICIES = [
    ["act", "pi0", "groot"],
    ["OpenVLA", "Octo", "RT-1"],
    ["swift", "steady", "nimble"],
    ["ckpt_10k", "ckpt_20k", "ckpt_30k"],
]
TASKS = [["cup", "towel", "spoon"], ["stack blocks", "All cubes", "open drawer"], ["0", "1", "2"]]
HEADERS = {
    "id": ["episode", "trial", "Trial #", "Run", "episode_id", "rollout"],
    "policy": ["policy", "Model", "method", "Policy name", "checkpoint"],
    "task": ["task", "Object", "task_name"],
    "outcome": ["success", "outcome", "Result", "Success?", "is_success"],
    "duration": ["duration_s", "Time (s)", "Duration", "time", "elapsed"],
}
OUTCOME_WORDS = [
    (0, 1),
    (False, True),
    ("fail", "success"),
    ("No", "Yes"),
    ("✗", "✓"),
    ("FAIL", "PASS"),
    ("timeout", "ok"),
]
ID_STYLES = ["{}", "{}", "ep_{:03}", "run-{}"]
EXTRA_COLUMNS = {
    "notes": lambda rng, run: rng.choice(["", "", "slipped", "total failure", "ok, but slow"]),
    "operator": lambda rng, run: rng.choice(["Ana", "Max", "Li"]),
    "seed": lambda rng, run: 100 + run.trial,
    "timestamp": lambda rng, run: 1.8e9 + run.index * run.spacing,
    "date": lambda rng, run: f"2026-03-{1 + run.index // 9:02}",
    "reward": lambda rng, run: round(rng.random() + run.success, 3),
    "num_steps": lambda rng, run: round(run.duration * 10),
    "grasped": lambda rng, run: int(run.success or rng.random() < 0.5),
    "x y z": lambda rng, run: round(rng.random(), 3),
}


@dataclass
class Run:
    index: int
    policy: str
    task: str
    trial: int
    success: bool
    duration: float
    spacing: float  # seconds between the timestamps of successive runs


class Case:
    """One random study, and one random way of saving it."""

    def __init__(self, seed, directory):
        self.rng = rng = random.Random(seed)
        self.directory = directory
        self.policies = rng.choice(POLICIES)[: rng.randint(1, 3)]
        self.tasks = rng.choice(TASKS)[: rng.randint(1, 3)]
        self.headers = {name: rng.choice(choices) for name, choices in HEADERS.items()}
        self.words = rng.choice(OUTCOME_WORDS)
        self.container = rng.choice(
            ["csv", "csv", "csv", "tsv", "semicolon", "xlsx", "jsonl", "parquet"]
        )
        self.id_style, self.first_id = rng.choice(ID_STYLES), rng.randint(0, 1)
        self.columns = [name for name in ("id", "duration") if rng.random() < 0.7]
        self.extras = rng.sample(sorted(EXTRA_COLUMNS), rng.choice([0, 0, 1, 2, 4]))
        self.runs = self.draw_runs()
        self.layout = rng.choice(LAYOUTS)

    def draw_runs(self):
        rng, runs = self.rng, []
        trial_count, decimals = rng.choice([2, 3, 5, 10, 20]), rng.choice([0, 1, 2])
        spacing = rng.choice([0.3, 60, 95.5])
        for policy, task in product(self.policies, self.tasks):
            rate = rng.choice([0, 0.3, 0.5, 0.8, 0.9, 1])
            for trial in range(trial_count):
                success = rng.random() < rate
                duration = (
                    round(rng.uniform(5, 40), decimals) if success or rng.random() < 0.4 else 60
                )
                runs.append(Run(len(runs), policy, task, trial, success, duration, spacing))
        return runs

    def count_truth(self):
        successes = Counter(run.policy for run in self.runs if run.success)
        return {p: (successes[p], n) for p, n in Counter(r.policy for r in self.runs).items()}

    def build_records(self, runs, omitted=(), restarts_ids=False):
        records = []
        for position, run in enumerate(runs):
            number = self.first_id + (position if restarts_ids else run.trial)
            values = {
                "id": self.id_style.format(number),
                "policy": run.policy,
                "task": run.task,
                "outcome": self.words[run.success],
                "duration": run.duration,
            }
            names = [
                n
                for n in values
                if n not in omitted and n in (*self.columns, "policy", "task", "outcome")
            ]
            record = {self.headers[name]: values[name] for name in names}
            rng = random.Random(run.index + run.duration)  # equal in every copy of the run
            for extra in self.extras:
                record |= {name: EXTRA_COLUMNS[extra](rng, run) for name in extra.split()}
            records.append(record)
        return records

    def sort_records(self, records):
        header = self.rng.choice([None, None, "shuffle", *records[0]])
        if header == "shuffle":
            return self.rng.sample(records, len(records))
        is_reversed = self.rng.random() < 0.3
        return (
            records
            if header is None
            else sorted(records, key=lambda r: r[header], reverse=is_reversed)
        )

    def add_clutter(self, rows):
        rng, width = self.rng, len(rows[0])
        if rng.random() < 0.15:
            rows.insert(rng.randint(1, len(rows)), rng.choice([[], rows[0]]))
        if rng.random() < 0.15 and width > 2:
            rows += [[], ["The gripper was replaced after lunch."]]
        if rng.random() < 0.2:
            rows[:0] = rng.choice(
                [[["Evaluation, week 3"], []], [["Robot:", "left arm"], ["Bench 2"]]]
            )
        return rows

    def write_table(self, stem, records, footer=(), container=None, has_clutter=True):
        container = container or self.container
        path = self.directory / f"{stem}.{'csv' if container == 'semicolon' else container}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if container == "jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        elif container == "parquet":
            pl.from_dicts(records, infer_schema_length=None).write_parquet(path)
        else:
            rows = [list(records[0]), *(list(record.values()) for record in records), *footer]
            rows = self.add_clutter(rows) if has_clutter else rows
            if container == "xlsx":
                return write_workbook(path, {"Sheet1": rows})
            if container == "semicolon":
                rows = [
                    [str(c).replace(".", ",") if isinstance(c, float) else c for c in row]
                    for row in rows
                ]
            with path.open(
                "w", encoding=self.rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline=""
            ) as file:
                csv.writer(file, delimiter={"csv": ",", "tsv": "\t"}.get(container, ";")).writerows(
                    rows
                )
        return path

    def build_statistics(self, records):
        """Return footer rows of statistics, as a spreadsheet user adds them."""
        headers, outcome = list(records[0]), self.headers["outcome"]
        if self.rng.random() < 0.7 or headers[0] == outcome:
            return []
        rate = sum(run.success for run in self.runs) / len(self.runs)
        values = {
            "Total": sum(run.success for run in self.runs),
            "Mean": round(rate, 2),
            "Min": 0,
            "Max": 1,
        }
        labels = self.rng.choice([["Total"], ["Mean"], ["Mean", "Min", "Max"]])
        return [
            [label, *(values[label] if h == outcome else "" for h in headers[1:])]
            for label in labels
        ]

    def build_counts(self, labels):
        records = []
        for key, group in groupby(self.runs, lambda run: [getattr(run, name) for name in labels]):
            flags = [run.success for run in group]
            record = {self.headers[name]: value for name, value in zip(labels, key, strict=True)}
            records.append(record | {"successes": sum(flags), "trials": len(flags)})
        return records

    def write_companion(self, records):
        """Add a file that repeats or summarizes the runs in `records`."""
        rng = self.rng
        kind = rng.choice(
            [None] * 6 + ["copy", "older copy", "export", "failures", "summary", "rates", "loss"]
        )
        failures = [r for r in records if r[self.headers["outcome"]] == self.words[0]]
        if kind == "copy":
            self.write_table(rng.choice(["runs (1)", "backup/runs", "Copy of runs"]), records)
        elif kind == "older copy":
            self.write_table("runs_backup", records[: rng.randint(1, len(records))])
        elif kind == "export":
            self.write_table(
                "runs", records, container="jsonl" if self.container == "xlsx" else "xlsx"
            )
        elif kind == "failures" and 0 < len(failures) < len(records):
            self.write_table("failures", failures)
        elif kind == "summary":
            self.write_table(
                "table1", self.build_counts(rng.choice([["policy"], ["policy", "task"]]))
            )
        elif kind == "rates":
            counts = self.build_counts(["policy"])
            self.write_table(
                "scores",
                [
                    {
                        "model": r[self.headers["policy"]],
                        "success_rate": r["successes"] / r["trials"],
                    }
                    for r in counts
                ],
            )
        elif kind == "loss":
            self.write_table(
                "training", [{"step": step, "loss": 1 / (1 + step)} for step in range(9)]
            )

    def group_runs(self, name):
        return {
            value: [r for r in self.runs if getattr(r, name) == value]
            for value in dict.fromkeys(getattr(r, name) for r in self.runs)
        }


def write_run_sheet(case):
    records = case.sort_records(case.build_records(case.runs, restarts_ids=case.rng.random() < 0.4))
    case.write_table("runs", records, case.build_statistics(records))
    case.write_companion(records)


def write_sheet_per_day(case):
    days = [[], [], []]
    for run in case.runs:
        days[run.trial % case.rng.choice([2, 3])].append(run)
    stem = case.rng.choice(["day{}", "session_{}/runs"])
    for number, runs in enumerate(filter(None, days), 1):
        case.write_table(
            stem.format(number), case.sort_records(case.build_records(runs, restarts_ids=True))
        )


def write_directory_per_policy(case):
    for policy, runs in case.group_runs("policy").items():
        case.write_table(
            f"{policy}/results", case.sort_records(case.build_records(runs, ["policy"]))
        )
    if case.rng.random() < 0.3:
        case.write_table("all", case.build_records(case.runs))


def write_worksheets(case):
    name = "task" if len(case.policies) < 2 or case.rng.random() < 0.4 else "policy"
    tables = {
        value: case.build_records(runs, [name]) for value, runs in case.group_runs(name).items()
    }
    if len(tables) > 1 and case.rng.random() < 0.4:
        tables["All"] = case.build_records(case.runs)
    worksheets = {
        n: case.add_clutter([list(t[0]), *(list(r.values()) for r in t)]) for n, t in tables.items()
    }
    write_workbook(case.directory / "book.xlsx", worksheets)


def write_column_per_policy(case):
    if len(case.policies) < 2:
        return write_run_sheet(case)
    suffix, records = case.rng.choice(["", "_success"]), {}
    for run in case.runs:
        record = records.setdefault(
            (run.task, run.trial),
            {case.headers["id"]: run.trial + 1, case.headers["task"]: run.task},
        )
        record[run.policy + suffix] = case.words[run.success]
        if suffix and "duration" in case.columns:
            record[f"{run.policy}_time"] = run.duration
    return case.write_table("runs", case.sort_records(list(records.values())))


def write_count_sheet(case):
    records = case.sort_records(case.build_counts(["policy", "task"]))
    successes, trials = (
        sum(record[name] for record in records) for name in ("successes", "trials")
    )
    total = dict.fromkeys(records[0], "") | {"successes": successes, "trials": trials}
    total[case.headers["policy"]] = case.rng.choice(["Total", "Overall", "All"])
    if len(records) > 1 and case.rng.random() < 0.4:
        records.insert(case.rng.choice([0, len(records)]), total)
    style = case.rng.choice(["trials", "failures", "fraction"])
    for record in records if style != "trials" else []:
        count = record.pop("trials")
        record |= (
            {"failures": count - record["successes"]}
            if style == "failures"
            else {"successes": f"{record['successes']}/{count}"}
        )
    case.write_table("counts", records)


def write_fraction_grid(case):
    records = {}
    for record in case.build_counts(["policy", "task"]):
        policy, task, successes, trials = record.values()
        records.setdefault(policy, {"policy": policy})[
            f"{task} task" if task.isdigit() else task
        ] = f"{successes}/{trials}"
    if len(case.tasks) < 2:
        return write_count_sheet(case)
    if case.rng.random() < 0.4:
        header = case.rng.choice(["Total", "All tasks", "Overall"])
        for policy, (successes, trials) in case.count_truth().items():
            records[policy][header] = f"{successes}/{trials}"
    return case.write_table("grid", list(records.values()))


def write_step_log(case):
    rng = case.rng
    case.runs = runs = [run for run in case.runs if run.trial < 3]
    clock = rng.choice(["step", "t", "t", "timestamp", "step t"])
    signal = rng.choice(["x y z", "ee_x ee_y ee_z", "q0 q1 q2", "reward"])
    flag_style = rng.choice(["last", "latched", "constant", "sheet"])
    id_header = rng.choice([case.headers["id"]] * 3 + ["eval_idx"] * (flag_style != "sheet"))
    jitter, noise, elapsed, logs = rng.choice([0, 0.01]), rng.choice([0, 0.002]), 1.8e9, []
    for run in runs:
        length, log = rng.randint(8, 25), []
        for step in range(length):
            elapsed += 0.05 + rng.uniform(0, jitter)
            times = {
                "step": step,
                "t": round(step * 0.05 + rng.uniform(0, jitter) * bool(step), 4),
                "timestamp": round(elapsed, 4),
            }
            record = {id_header: run.trial, "policy": run.policy, "task": run.task}
            record |= {name: times[name] for name in clock.split()}
            record |= {
                name: round(
                    0.3 * math.sin((step / length) * (1 + axis / 3))
                    + rng.gauss(0, noise)
                    + run.index / 1000,
                    5,
                )
                for axis, name in enumerate(signal.split())
            }
            first_success = {"last": length - 1, "latched": length // 2}.get(flag_style, 0)
            log.append(
                record
                | (
                    {}
                    if flag_style == "sheet"
                    else {"success": int(run.success and step >= first_success)}
                )
            )
        elapsed += rng.choice([0, 4])
        logs.append(log)
    container = rng.choice(["csv", "parquet", "jsonl"])
    if flag_style != "sheet" and signal != "reward" and rng.random() < 0.3:
        for run, log in zip(runs, logs, strict=True):
            records = [{k: v for k, v in record.items() if k != id_header} for record in log]
            case.write_table(f"ep_{run.index}", records, container=container, has_clutter=False)
        return
    records = [record for log in logs for record in log]
    order = (
        rng.choice([None, None, None, "shuffle", clock.split()[0]])
        if id_header != "eval_idx"
        else None
    )
    if order:
        records = (
            rng.sample(records, len(records))
            if order == "shuffle"
            else sorted(records, key=lambda r: r[order])
        )
    case.write_table("steps", records, container=container, has_clutter=False)
    if flag_style == "sheet" or (id_header != "eval_idx" and rng.random() < 0.2):
        case.columns, case.first_id, case.extras = ["id"], 0, []
        case.write_table("labels", case.build_records(runs))


LAYOUTS = [
    *[write_run_sheet] * 4, write_sheet_per_day, write_directory_per_policy, write_worksheets,
    write_column_per_policy, write_count_sheet, write_fraction_grid, write_step_log, write_step_log,
]  # fmt: skip


def run_case(seed, directory):
    """Write and read the case `seed`. Return "correct", "rejected" or "wrong", and the details."""
    case = Case(seed, directory)
    case.layout(case)
    try:
        episodes = robotally.read(directory)
    except robotally.InputError as error:
        return "rejected", f"{case.layout.__name__} {error.code}"
    actual, expected = count_by_policy(episodes), case.count_truth()
    if actual != expected or len(episodes) != len(case.runs):
        return (
            "wrong",
            f"{case.layout.__name__}: expected {expected}, got {actual} in {len(episodes)}",
        )
    durations = episodes.table["duration_s"]
    if not durations.has_nulls() and not math.isclose(
        durations.sum(), sum(r.duration for r in case.runs)
    ):
        return "wrong", f"{case.layout.__name__}: the durations differ"
    return "correct", ""


def run_cases(seeds):
    """Yield each seed with the result of `run_case`."""
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory:
            yield seed, *run_case(seed, Path(directory))


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:])
    totals = Counter()
    for seed, status, details in run_cases(range(first_seed, first_seed + count)):
        totals[status] += 1
        if status != "correct":
            print(seed, status, details, flush=True)
    print(dict(totals))
