"""MetaWorld's scripted experts, as one policy for all of its tasks."""

import warnings
from collections.abc import Mapping
from typing import Any

from robotally_client.errors import import_extra


class MetaWorldExpert:
    """Acts on the state vector, and ignores images and the instruction."""

    def __init__(self) -> None:
        self._class_by_task = import_extra("metaworld.policies", "sim").ENV_POLICY_MAP
        # The experts exceed the action range, and warn of it at every step.
        warnings.filterwarnings("ignore", module="metaworld.policies")

    def reset(self, task: str) -> None:
        """Select the expert of `task`, a MetaWorld name such as "reach-v3"."""
        self._expert = self._class_by_task[task]()

    def __call__(self, observation: Any) -> Any:
        """Return the action, shape (4,), for a state of shape (39,) or a mapping with "state"."""
        state = observation["state"] if isinstance(observation, Mapping) else observation
        return self._expert.get_action(state)
