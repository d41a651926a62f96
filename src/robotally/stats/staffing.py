"""Stations that share operators: a closed first-come, first-served queue (machine repair).

Resets take a nearly constant time, so the formula for exponential service would overstate the
waiting. The waiting time is simulated from the observed runs instead, with a fixed seed.
"""

import heapq
import math
from bisect import bisect_left
from functools import cache

import numpy as np

from robotally.episodes.batch import Floats

MAX_STATION_COUNT = 10_000

_MIN_CYCLE_COUNT = 8000
_CYCLES_PER_STATION = 24
_WARM_UP_SHARE = 0.25
_TOLERANCE = 1 + 1e-9  # a target that a whole number of stations meets exactly needs no more


class Fleet:
    """Stations that alternate between a run and a service by an operator.

    Args:
        run_seconds: The duration of each observed run, of shape (runs,).
        service_seconds: The operator's time after each run.
        frequency: How often each run occurs per item produced.
    """

    def __init__(self, run_seconds: Floats, service_seconds: Floats, frequency: Floats) -> None:
        self._run_seconds, self._service_seconds = run_seconds, service_seconds
        self._probability = frequency / frequency.sum()
        self._runs_per_item = float(frequency.sum())
        self.service_per_item = float(frequency @ service_seconds)
        self.seconds_per_item = float(frequency @ run_seconds) + self.service_per_item
        self.compute_uph = cache(self._compute_uph)

    def count_stations(self, target_uph: float, operator_count: int | None = None) -> int | None:
        """Return the fewest stations that reach `target_uph`, or None if no number does.

        Without `operator_count`, no station waits.
        """
        fewest = max(math.ceil(target_uph * self.seconds_per_item / 3600 / _TOLERANCE), 1)
        if fewest > MAX_STATION_COUNT:
            return None
        if operator_count is None:
            return fewest
        if target_uph * self.service_per_item >= 3600 * operator_count:
            return None
        # Waiting adds few stations, unless the operators are almost saturated.
        counts = range(fewest, min(2 * fewest + 8, MAX_STATION_COUNT + 1))
        index = (
            0
            if self._reaches_target(fewest, operator_count, target_uph)
            else bisect_left(
                counts,
                True,
                key=lambda count: self._reaches_target(count, operator_count, target_uph),
            )
        )
        return counts[index] if index < len(counts) else None

    def count_operators(self, target_uph: float, station_count: int) -> int:
        """Return the fewest operators with whom `station_count` stations reach `target_uph`."""
        fewest = max(math.ceil(target_uph * self.service_per_item / 3600 / _TOLERANCE), 1)
        step, low = 1, fewest  # the answer is usually near `fewest`, so search upwards by doubling
        high = fewest
        while high < station_count and not self._reaches_target(station_count, high, target_uph):
            low, high, step = high + 1, min(high + step, station_count), 2 * step
        return low + bisect_left(
            range(low, high), True, key=lambda n: self._reaches_target(station_count, n, target_uph)
        )

    def _reaches_target(self, station_count: int, operator_count: int, target_uph: float) -> bool:
        return self.compute_uph(station_count, operator_count) * _TOLERANCE >= target_uph

    def _compute_uph(self, station_count: int, operator_count: int) -> float:
        """Return the units per hour of all stations together."""
        wait_per_item = 0.0
        if operator_count < station_count and self.service_per_item:
            wait_per_item = self._runs_per_item * self._simulate_wait(station_count, operator_count)
        uph = 3600 * station_count / (self.seconds_per_item + wait_per_item)
        return min(uph, 3600 * operator_count / self.service_per_item) if wait_per_item else uph

    def _simulate_wait(self, station_count: int, operator_count: int) -> float:
        """Return the mean time in seconds that a station waits for an operator."""
        cycle_count = max(_MIN_CYCLE_COUNT, _CYCLES_PER_STATION * station_count)
        generator = np.random.default_rng(0)
        # Systematic sampling gives each run its exact frequency.
        quantiles = (np.arange(cycle_count) + 0.5) / cycle_count
        sample = generator.permutation(np.searchsorted(np.cumsum(self._probability), quantiles))
        cycle_seconds = self.seconds_per_item / self._runs_per_item
        arrivals = sorted(generator.uniform(0, cycle_seconds, station_count).tolist())
        free_times, waits = [0.0] * operator_count, []
        services, runs = (
            self._service_seconds[sample],
            self._run_seconds[np.roll(sample, -station_count)],
        )
        for service, run in zip(services.tolist(), runs.tolist(), strict=True):
            start = max(arrivals[0], free_times[0])
            waits.append(start - arrivals[0])
            heapq.heapreplace(free_times, start + service)
            heapq.heapreplace(arrivals, start + service + run)
        return float(np.mean(waits[int(_WARM_UP_SHARE * cycle_count) :]))
