"""Simulated series with a known trend, and a discrete-event simulation of stations."""

import heapq
from collections import deque

import numpy as np
import polars as pl


def simulate_checkpoints(rng, rates, episode_count=200, *, start_sd=0, step_sd=0, session_sd=0):
    """Ten tasks at each checkpoint. The SDs are of additive effects on the probability of success.

    Every start is run twice at each checkpoint, and a session spans three checkpoints.
    """
    step = np.repeat(np.arange(len(rates)), episode_count)
    start = np.arange(len(step)) % episode_count // 2
    probability = np.asarray(rates)[step] + rng.normal(0, step_sd, len(rates))[step]
    probability += rng.uniform(-1, 1, episode_count)[start] * start_sd * 3**0.5
    probability += rng.normal(0, session_sd, len(rates))[step // 3]
    columns = {"start": start} if start_sd else {}
    columns |= {"session": step // 3} if session_sd else {}
    return pl.DataFrame(
        {
            "episode": np.arange(len(step)),
            "policy": "p",
            "training_step": 1000 * (step + 1),
            "task": start % 10,
            "success": rng.random(len(step)) < probability,
            **columns,
        }
    )


def simulate_pilot(rng, item_probabilities, run_count=24, stall_share=0.0, day_sd=0.0):
    """Runs of eight items in four classes, with one probability of moving an item for each day."""
    day = np.repeat(np.arange(len(item_probabilities)), run_count)
    probability = np.asarray(item_probabilities) + rng.normal(0, day_sd, len(item_probabilities))
    is_stalled = rng.random(len(day)) < stall_share
    moved = rng.binomial(8, probability[day].clip(0, 1)) * ~is_stalled
    return pl.DataFrame(
        {
            "episode": np.arange(len(day)),
            "policy": "p",
            "task": np.arange(len(day)) % 4,
            "date": (np.datetime64("2027-01-01") + day).astype(str),
            "items_total": 8,
            "items_moved": moved,
            "duration_s": np.where(moved == 8, rng.uniform(60, 120, len(day)), 240),
        }
    )


def simulate_stations(rng, runs, weights, station_count, operator_count, reset, recovery):
    """Return the units per hour of a fleet that always runs the class furthest behind its share.

    `runs` maps a class to its rows of (duration, items moved, failed).
    """
    events, queue, idle_count = [], deque(), operator_count
    moved, now = dict.fromkeys(weights, 0), 0.0

    def start_run():
        name = min(weights, key=lambda name: moved[name] / weights[name] + 40 * rng.random())
        duration, items, failed = runs[name][rng.integers(len(runs[name]))]
        moved[name] += items
        heapq.heappush(events, (now + duration, "run", reset + recovery * failed))

    for _ in range(station_count):
        start_run()
    for _ in range(60_000):
        now, kind, service = heapq.heappop(events)
        if kind == "run":
            queue.append(service)
        else:
            idle_count += 1
            start_run()
        while idle_count and queue:
            idle_count -= 1
            heapq.heappush(events, (now + queue.popleft(), "service", 0))
    return 3600 * sum(moved.values()) / now
