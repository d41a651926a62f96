"""Derive an episode's outcome and item events from what its environment reports."""

from collections.abc import Mapping
from typing import Any

from robotally_client.recording.episode import Episode


class OutcomeTracker:
    """The success flag and the item counts of one episode.

    Attributes:
        success: The latest success flag, or None if the environment has reported none.
        items_total: The item count in `reset_info`, or None.
    """

    def __init__(self, reset_info: Mapping[str, Any]) -> None:
        self.success: bool | None = None
        self.items_total = reset_info.get("items_total")
        self._items_moved = 0
        self._event_counts = {"place": 0, "drop": 0}

    def record_step(self, episode: Episode, success_flag: object, info: Mapping[str, Any]) -> bool:
        """Record the item events of one step, and return whether an item was placed."""
        previous_place_count = self._event_counts["place"]
        if self.items_total is not None:
            self._items_moved = int(info.get("items_moved", self._items_moved))
            totals = {"place": self._items_moved, "drop": info.get("items_dropped", 0)}
            for kind, total in totals.items():
                while self._event_counts[kind] < total:
                    episode.event(kind)
                    self._event_counts[kind] += 1
            if success_flag is None:
                success_flag = self._items_moved >= self.items_total
        if success_flag is not None:
            self.success = bool(success_flag)
        return self._event_counts["place"] > previous_place_count

    def finish_episode(self, episode: Episode, terminated: bool, **fields: object) -> None:
        """Finish `episode`. Without any success flag it is unlabelled, not a failure."""
        if self.items_total is not None:
            fields |= {"items_total": self.items_total, "items_moved": self._items_moved}
        negative_outcome = "failure" if terminated else "timeout"
        episode.finish(None if self.success is None else self.success or negative_outcome, **fields)
