"""Minimal writers for text logs and for result files without trajectories."""

import json
import textwrap
from collections import defaultdict

import numpy as np
from support.study import RATE, Format

ERROR = "error"  # an outcome, besides True and False
ROBOTWIN_TIME = "2026-03-01 10:00:00"


def list_libero_messages(outcomes_by_task, suite="libero_goal"):
    """Return the messages of OpenVLA's script, for pairs of a task and its outcomes."""
    messages = [f"Task suite: {suite}"]
    episode_count = success_count = 0
    flag = False
    for task, outcomes in outcomes_by_task:
        for number, outcome in enumerate(outcomes, 1):
            messages += [f"\nTask: {task}", f"Starting episode {number}..."]
            if outcome == ERROR:  # the flag keeps the previous episode's value
                messages.append("Caught exception: CUDA out of memory")
            else:
                flag = outcome
            episode_count += 1
            success_count += outcome is True
            messages += [
                f"Success: {flag}",
                f"# episodes completed so far: {episode_count}",
                f"# successes: {success_count} ({success_count / episode_count:.1%})",
            ]
        messages.append(f"Current total success rate: {success_count / episode_count}")
    return [*messages, f"Total episodes: {episode_count}"]


def format_rich_message(message):
    """Wrap `message` as Rich's logging handler does in 80 columns."""
    first, *rest = [
        part for line in f">> {message}".split("\n") for part in textwrap.wrap(line, 31)
    ]
    lines = [f"03/01 [10:00:00] INFO     | {first:<30} run_libero_eval.py:226"]
    return "\n".join(lines + [f"{'':26}{line:<54}" for line in rest])


LOG_STYLES = {
    "plain": str,
    "logging": "\r 50%|█████     | 1/2 [00:30<00:30]\x1b[AINFO:root:{}".format,
    "two handlers": "{0}\n2026-03-01 10:00:00 - INFO - {0}".format,
    "color": lambda message: message.replace("True", "\x1b[3;92mTrue\x1b[0m"),
    "rich": format_rich_message,
}


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_json(path, document):
    return write_text(path, json.dumps(document, indent=1))


def write_libero_log(path, outcomes_by_task, suite="libero_goal", style="plain"):
    messages = list_libero_messages(outcomes_by_task, suite)
    return write_text(path, "".join(f"{LOG_STYLES[style](message)}\n" for message in messages))


def format_robotwin_console(task, outcomes, policy="DP", config="demo_clean", checkpoint="ck"):
    setting = " | ".join(f"\x1b[93m{name}\x1b[0m" for name in (task, policy, config, checkpoint))
    return "".join(
        f"{setting}\nSuccess rate: \x1b[96m{sum(outcomes[:count])}/{count}\x1b[0m => "
        f"\x1b[95m50.0%\x1b[0m, current seed: \x1b[90m{100_000 + count}\x1b[0m\n\n"
        for count in range(1, len(outcomes) + 1)
    )


def write_robotwin_result(directory, rate, setting="lift/DP/demo_clean/ck", time=ROBOTWIN_TIME):
    path = directory / "eval_result" / setting / time.replace(":", "_") / "_result.txt"
    return write_text(path, f"Timestamp: {time}\n\nInstruction Type: unseen\n\n{rate}")


def build_calvin_results(counts_by_task):
    task_info = {task: {"success": k, "total": n} for task, (k, n) in counts_by_task.items()}
    return {"avg_seq_len": 2.5, "chain_sr": {"1": 0.9}, "task_info": task_info}


def build_diffusion_log(rewards):
    log = {f"test/sim_max_reward_{100_000 + index}": r for index, r in enumerate(rewards)}
    return log | {"test/mean_score": float(np.mean(rewards)), "train/sim_max_reward_0": 1.0}


def write_arena_results(path, records):
    defaults = {"job_name": "policy_runner", "env_id": 0, "episode_in_env": 0, "seed": 42}
    lines = [
        json.dumps(defaults | {"timestamp": f"2026-03-01T10:00:00.{index:06}"} | record) + "\n"
        for index, record in enumerate(records)
    ]
    return write_text(path, "".join(lines))


def write_simpler_video(checkpoint, name, environment="PutCup-v0", overlay="sink"):
    pose = f"rob_0.1_0.2_rot_0.000_-0.000_3.142_rgb_overlay_{overlay}"
    return write_text(checkpoint / "table/arm_pd" / environment / pose / f"{name}.mp4", "")


def _group_outcomes(episodes):
    outcomes_by_task = defaultdict(list)
    for episode in episodes:
        outcomes_by_task[episode.task].append(episode.success)
    return outcomes_by_task.items()


def _write_libero_log(directory, episodes):
    write_libero_log(directory / "console.log", _group_outcomes(episodes), style="rich")


def _write_robotwin_console(directory, episodes):
    runs = (format_robotwin_console(t.replace(" ", "_"), o) for t, o in _group_outcomes(episodes))
    write_text(directory / "console.log", "".join(runs))


def _write_robotwin_result(directory, episodes):
    rate = sum(episode.success for episode in episodes) / len(episodes)
    write_robotwin_result(directory, f"Episodes: {len(episodes)}\n\n{rate}")


def _write_calvin(directory, episodes):
    counts = {task: (sum(flags), len(flags)) for task, flags in _group_outcomes(episodes)}
    write_json(directory / "results.json", {"null": build_calvin_results(counts)})


def _write_diffusion_log(directory, episodes):
    rewards = [1.0 if episode.success else 0.25 for episode in episodes]
    write_json(directory / "eval_log.json", build_diffusion_log(rewards))


def _write_arena(directory, episodes):
    records = [
        {"env_id": e.number, "success": e.success, "language_instruction": e.task} for e in episodes
    ]
    write_arena_results(directory / "episode_results_rebuild0.jsonl", records)


def _write_simpler(directory, episodes):
    write_text(directory / "console.log", "Average success 0.5\n")
    for episode in episodes:
        outcome = "success" if episode.success else "failure"
        write_simpler_video(directory, f"{outcome}_obj_episode_{episode.number}", episode.task)


def _write_nested_json(directory, episodes):
    tasks = [
        {"task": task, "episodes": [{"seed": n, "success": flag} for n, flag in enumerate(flags)]}
        for task, flags in _group_outcomes(episodes)
    ]
    write_json(directory / "results.json", {"per_task": tasks})


def _write_episode_json(directory, episodes):
    for e in episodes:
        record = {"task": e.task, "success": e.success, "duration_s": e.steps / RATE}
        write_json(directory / f"episode_{e.number}.json", record)


def _write_behavior(directory, episodes):
    for e in episodes:
        time = {"simulator_steps": e.steps, "simulator_time": e.steps / RATE}
        metrics = {"q_score": {"final": 1.0 if e.success else 0.5}, "time": time}
        write_json(directory / f"json/{e.task}_{e.number}_0.json", metrics)


def _write_markdown(directory, episodes):
    rows = "".join(f"| {e.number} | {e.task} | {'✅' if e.success else '❌'} |\n" for e in episodes)
    write_text(directory / "RESULTS.md", f"# Trials\n\n| Trial | Task | Result |\n|-|-|-|\n{rows}")


def _write_npy(directory, episodes):
    np.save(directory / "successes.npy", [episode.success for episode in episodes])


def _write_npz(directory, episodes):
    flags, tasks = zip(*((episode.success, episode.task) for episode in episodes), strict=True)
    np.savez_compressed(directory / "results.npz", success=flags, task=tasks)


# A truncated log or Markdown table is a valid, shorter one, so neither has fragile files.
_OUTCOMES_ONLY = {"signals": (), "lengths": False}
_NO_TASKS = _OUTCOMES_ONLY | {"tasks": False}
FORMATS = [
    Format("LIBERO log", "libero_log", _write_libero_log, [], **_OUTCOMES_ONLY),
    Format("RoboTwin console", "robotwin", _write_robotwin_console, [], **_NO_TASKS),
    Format("RoboTwin result", "robotwin", _write_robotwin_result, ["**/*.txt"], **_NO_TASKS),
    Format("CALVIN", "calvin", _write_calvin, ["*.json"], **_OUTCOMES_ONLY),
    Format("diffusion_policy", "diffusion_policy", _write_diffusion_log, ["*.json"], **_NO_TASKS),
    Format("Isaac Lab Arena", "isaac_arena", _write_arena, ["*.jsonl"], **_OUTCOMES_ONLY),
    Format("SimplerEnv", "simpler_env", _write_simpler, [], **_OUTCOMES_ONLY),
    Format("nested JSON", "json_results", _write_nested_json, ["*.json"], **_OUTCOMES_ONLY),
    Format("JSON per episode", "json_results", _write_episode_json, ["*.json"], ()),
    Format("BEHAVIOR", "json_results", _write_behavior, ["json/*.json"], ()),
    Format("Markdown", "markdown", _write_markdown, [], **_OUTCOMES_ONLY),
    Format("npy", "numpy_arrays", _write_npy, ["*.npy"], **_NO_TASKS),
    Format("npz", "numpy_arrays", _write_npz, ["*.npz"], **_OUTCOMES_ONLY),
]


def count_successes(episodes, *columns):
    """Return (successes, episodes) for each value of `columns`, which default to the policy."""
    counts = defaultdict(lambda: (0, 0))
    for row in episodes.table.iter_rows(named=True):
        labels, outcome = [row[name] for name in columns or ["policy"]], row["outcome"]
        key = tuple(labels) if labels[1:] else labels[0]
        counts[key] = (counts[key][0] + (outcome == "success"), counts[key][1] + 1)
    return dict(counts)
