"""Minimal writers for the formats of vla-eval, inspect-robots and LeRobot's evaluation."""

import json
import sqlite3
import uuid
from collections import Counter, defaultdict
from contextlib import closing

import numpy as np
from support.study import EVERY_STATE, RATE, Format

LIBERO = "vla_eval.benchmarks.libero.benchmark:LIBEROBenchmark"
LIBERO_PLUS = "vla_eval.benchmarks.libero_plus.benchmark:LIBEROPlusBenchmark"

SCHEMA_SQL = """
CREATE TABLE IF NOT EXISTS eval_metadata (eval_id TEXT PRIMARY KEY, safe_name TEXT, metadata TEXT);
CREATE TABLE IF NOT EXISTS episode_results (
    sid TEXT, eid TEXT, eval_id TEXT, task_name TEXT, episode_id INTEGER, status TEXT,
    metrics TEXT, steps INTEGER, elapsed_sec REAL, context TEXT, jsonl_path TEXT,
    failure_reason TEXT, failure_detail TEXT, PRIMARY KEY (sid, eid));
CREATE TABLE IF NOT EXISTS step_rows (
    sid TEXT, eid TEXT, step_id INTEGER, fields TEXT, PRIMARY KEY (sid, eid, step_id));
"""


class VlaEvalRun:
    """One benchmark entry: add its episodes, then write it in any of vla-eval's formats."""

    def __init__(self, benchmark=LIBERO, name=None, server="Server", params=None, **config):
        self.name = name or benchmark.rpartition(":")[2]
        self.header = {
            "benchmark": self.name,
            "mode": "sync",
            "harness_version": "0.8.0",
            "config": {"benchmark": benchmark, "params": params or {}, "hz": 10.0, **config},
            "server_info": {"model_server": server},
        }
        self.sid, self.episodes, self.tasks = str(uuid.uuid4()), [], {}

    def add_episode(
        self, task="lift", number=0, success=True, rows=(), steps=None, error=None, **context
    ):
        """Append an episode, omitting the `context` keys whose value is None."""
        index = self.tasks.setdefault((task, context.get("task_id")), len(self.tasks))
        defaults = {
            "name": task,
            "suite": "libero_spatial",
            "episode_idx": number,
            "task_idx": index,
        }
        status = "error" if error else "success" if success else "fail"
        self.episodes.append(
            {
                "eid": str(uuid.uuid4()),
                "task": task,
                "number": number,
                "status": status,
                "metrics": {} if success is None else {"success": success and not error},
                "steps": 0 if error else (len(rows) or 1) if steps is None else steps,
                "context": {k: v for k, v in (defaults | context).items() if v is not None},
                "file": f"episodes/{self.name}/task{index:04d}_ep{number:04d}_{status}.jsonl",
                "error": error,
                "rows": rows,
            }
        )
        return self

    def insert_into(self, database):
        database.executescript(SCHEMA_SQL)
        entry = (f"run-{self.name}", self.name, json.dumps(self.header))
        database.execute("INSERT OR IGNORE INTO eval_metadata VALUES (?, ?, ?)", entry)
        for episode in self.episodes:
            steps = [
                (self.sid, episode["eid"], i, json.dumps(row))
                for i, row in enumerate(episode["rows"])
            ]
            database.executemany("INSERT INTO step_rows VALUES (?, ?, ?, ?)", steps)
            result = (
                self.sid, episode["eid"], entry[0], episode["task"], episode["number"],
                episode["status"], json.dumps(episode["metrics"]), episode["steps"], 99.0,
                json.dumps(episode["context"]), episode["file"], episode["error"], None,
            )  # fmt: skip
            database.execute(f"INSERT INTO episode_results VALUES ({', '.join('?' * 13)})", result)
        database.commit()

    def write_recording(self, directory, name="run"):
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"recording-{name}.sqlite"
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA synchronous = OFF")
            self.insert_into(database)
        return path

    def write_aggregate(self, directory, **top_level):
        def build_record(episode):
            keys = {
                "eid": episode["eid"],
                "episode_id": episode["number"],
                "metrics": episode["metrics"],
            }
            return keys | {"steps": episode["steps"], "elapsed_sec": 99.0} | episode["context"]

        top_level = {"eval_id": f"run-{self.name}", **top_level}
        return self._write_results(
            directory / f"{self.name}_aggregate.json", build_record, top_level
        )

    def write_legacy_results(self, path, **top_level):
        """Write the schema before 0.1, which has no metrics, context or uuid."""

        def build_record(episode):
            keys = {
                "episode_id": f"{episode['task']}_ep{episode['number']}",
                "task": episode["task"],
            }
            timing = {} if episode["error"] else {"steps": episode["steps"], "elapsed_sec": 99.0}
            return keys | {"success": episode["status"] == "success"} | timing

        return self._write_results(path, build_record, top_level)

    def _write_results(self, path, build_record, top_level):
        tasks = defaultdict(list)
        for episode in self.episodes:
            tasks[episode["task"]].append(
                build_record(episode)
                | ({"failure_reason": episode["error"]} if episode["error"] else {})
            )
        leading_keys = {key: self.header[key] for key in ("benchmark", "mode", "harness_version")}
        body = {"tasks": [{"task": task, "episodes": members} for task, members in tasks.items()]}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(leading_keys | body | self.header | top_level, indent=2))
        return path

    def write_exports(self, directory):
        for episode in self.episodes:
            if episode["rows"]:
                (directory / episode["file"]).parent.mkdir(parents=True, exist_ok=True)
                lines = [
                    json.dumps({"step": i, **row}) + "\n" for i, row in enumerate(episode["rows"])
                ]
                (directory / episode["file"]).write_text("".join(lines))
        return directory / "episodes"


def build_stock_rows(episode):
    """Return the rows of vla-eval's LIBERO class: the state after each action."""
    states = np.hstack([episode.ee, np.full_like(episode.ee, 3.14), episode.fingers]).tolist()
    flags = {"reward": 0.0, "done": False, "success": False}
    return [{**flags, "action": [0.0] * 7, "state": state} for state in states[1:]]


def build_plugin_rows(episode, **first_step):
    """Return the rows of robotally's plug-in; the simulator's clock starts at 0.5 s."""
    rows = [
        {**row, "joint_pos": episode.joints[i].tolist(), "sim_time": 0.5 + i / RATE}
        for i, row in enumerate(build_stock_rows(episode), 1)
    ]
    rows[0] |= {
        "initial_state": [*episode.ee[0].tolist(), 3.14, 3.14, 3.14, *episode.fingers[0].tolist()],
        "initial_joint_pos": episode.joints[0].tolist(),
        "initial_sim_time": 0.5,
        **first_step,
    }
    return rows


def build_vla_eval_run(episodes, build_rows=build_stock_rows, **settings):
    run, numbers = VlaEvalRun(**settings), Counter()
    for episode in episodes:
        run.add_episode(episode.task, numbers[episode.task], episode.success, build_rows(episode))
        numbers[episode.task] += 1
    return run


def write_inspect_log(path, scenes, version=1, status="success", **spec):
    """`scenes` are samples without their ids; `spec` overrides keys of `eval`."""
    defaults = {
        "created": "2026-03-01T10:00:00.000001+00:00",
        "embodiment": "arm",
        "embodiment_info": {"control_hz": RATE, "is_simulated": True},
        "policy": "scripted",
        "task": "lift",
    }
    samples = [{"scene_id": f"s{i}", "status": "success", **s} for i, s in enumerate(scenes)]
    log = {"error": None, "eval": defaults | spec, "samples": samples, "status": status}
    path.write_text(json.dumps(log | {"version": version}, indent=2, sort_keys=True))
    return path


def build_eval_info(successes):
    """Return LeRobot's result (since 0.4) for `successes`, keyed by (suite, task id)."""
    per_task = [
        {
            "task_group": suite,
            "task_id": task_id,
            # Reward is not success.
            "metrics": {"sum_rewards": [5.0] * len(flags), "successes": flags, "video_paths": []},
        }
        for (suite, task_id), flags in successes.items()
    ]
    return {"per_task": per_task, "per_group": {}, "overall": {"pc_success": float("nan")}}


def _group_by_task(episodes):
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode.task].append(episode)
    return tasks


def _write_recording(directory, episodes):
    build_vla_eval_run(episodes).write_recording(directory)


def _write_plugin_recording(directory, episodes):
    build_vla_eval_run(episodes, build_plugin_rows).write_recording(directory)


def _write_export(directory, episodes):
    run = build_vla_eval_run(episodes)
    run.write_aggregate(directory)
    run.write_exports(directory)


def _write_exports_only(directory, episodes):
    build_vla_eval_run(episodes).write_exports(directory)


def _write_legacy_results(directory, episodes):
    build_vla_eval_run(episodes).write_legacy_results(directory / "merged_libero_spatial.json")


def _write_inspect_logs(directory, episodes):
    for i, (task, members) in enumerate(_group_by_task(episodes).items()):
        scores = [
            {"success_at_end": float(episode.success), "episode_length": episode.steps}
            for episode in members
        ]
        write_inspect_log(
            directory / f"task_{i:08x}.json", [{"epochs": [s]} for s in scores], task=task
        )


def _write_eval_info(directory, episodes):
    tasks = enumerate(_group_by_task(episodes).values())
    info = build_eval_info(
        {("sim", i): [episode.success for episode in members] for i, members in tasks}
    )
    (directory / "eval_info.json").write_text(json.dumps(info, indent=2))


_STOCK_SIGNALS = ("ee", "fingers")
_EXPORT_GLOB = "episodes/*/*.jsonl"
FORMATS = [
    Format("vla-eval recording", "vla_eval", _write_recording, ["*.sqlite"], _STOCK_SIGNALS),
    Format("vla-eval plug-in", "vla_eval", _write_plugin_recording, ["*.sqlite"], rows=EVERY_STATE),
    Format("vla-eval export", "vla_eval", _write_export, ["*.json", _EXPORT_GLOB], _STOCK_SIGNALS),
    Format(
        "vla-eval steps alone",
        "vla_eval",
        _write_exports_only,
        [_EXPORT_GLOB],
        _STOCK_SIGNALS,
        tasks=False,
    ),
    Format("vla-eval before 0.1", "vla_eval", _write_legacy_results, ["*.json"], ()),
    Format("inspect-robots", "inspect_robots", _write_inspect_logs, ["*.json"], ()),
    Format(
        "eval_info",
        "lerobot_eval_info",
        _write_eval_info,
        ["*.json"],
        (),
        tasks=False,
        lengths=False,
    ),
]
