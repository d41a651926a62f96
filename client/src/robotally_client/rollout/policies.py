"""The interface between a rollout and a policy, and its implementation for imported policies."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from robotally_client.errors import InputError
from robotally_client.rollout.imports import format_exception, import_object


class Policy(Protocol):
    chunk_size: int | None  # the number of actions used from each chunk; None for all

    def load_resources(self) -> None:
        """Load or connect, if necessary. An `InputError` stops the study and fails no episode."""

    def start_episode(self, context: Mapping[str, Any]) -> None:
        """Start an episode. `context` has the keys "task", "instruction" and "seed"."""

    def compute_actions(self, observation: Any) -> Any:
        """Return one action, or a chunk of shape (action_count, *action_shape)."""

    def release_resources(self) -> None:
        """Free what `load_resources` acquired."""


class ImportedPolicy:
    """A function of the observation, or a class whose instances are callable or have `get_action`.

    `options` are keyword arguments of the constructor, or of each call of the function.
    """

    def __init__(
        self, import_path: str, options: Mapping[str, Any], chunk_size: int | None
    ) -> None:
        self.chunk_size = chunk_size
        self._import_path, self._options = import_path, options
        self._imported_object = import_object(import_path)
        self._instance: Any = None
        self._function: Any = None
        self._episode_function: Any = None

    def load_resources(self) -> None:
        if self._instance is not None:
            return
        is_class = inspect.isclass(self._imported_object)
        values = {"import_path": self._import_path}
        try:
            instance = self._imported_object(**self._options) if is_class else self._imported_object
        except Exception as error:
            cause = f"Cannot instantiate {self._import_path}: {format_exception(error)}."
            raise InputError(cause, code="policy_creation_failed", values=values) from error
        function = getattr(instance, "get_action", instance)
        if not callable(function):
            raise InputError(
                f"{self._import_path} is not a policy.",
                "Define __call__(observation) or get_action(observation).",
                code="policy_not_callable",
                values=values,
            )
        self._instance = instance
        self._function = partial(function, **({} if is_class else self._options))

    def start_episode(self, context: Mapping[str, Any]) -> None:
        if (reset := getattr(self._instance, "reset", None)) is not None:
            _bind_context(reset, context)()
        self._episode_function = _bind_context(self._function, context)

    def compute_actions(self, observation: Any) -> Any:
        return self._episode_function(observation)

    def release_resources(self) -> None:
        self._instance = self._function = self._episode_function = None


def _bind_context(function: Callable[..., Any], context: Mapping[str, Any]) -> Callable[..., Any]:
    """Bind the entries of `context` for which `function` has a parameter."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a C function without a signature
        return function
    return partial(function, **{name: context[name] for name in context if name in parameters})
