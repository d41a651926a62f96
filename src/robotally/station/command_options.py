"""Parse the options that give the robot's start and stop commands."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list

_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", ">", ">>", "<"}


def split_assignment(text: str) -> tuple[str, str]:
    """Split "NAME=VALUE", and normalise the whitespace. The value is "" if there is no "="."""
    name, _, value = text.partition("=")
    return " ".join(name.split()), value.strip()


def parse_commands(
    start: Sequence[str], stop: Sequence[str], policies: Sequence[str]
) -> dict[str, dict[str, list[str]]]:
    """Return the "start" and "stop" argument lists of each policy; {} if no command is given.

    Each element of `start` and `stop` is "COMMAND" for all policies, or "POLICY=COMMAND" for one.
    """
    start_name, stop_name = format_option_name("start"), format_option_name("stop")
    if not start and not stop:
        return {}
    if not start or not stop:
        cause = f"The robot needs both {start_name} and {stop_name}."
        raise InputError(cause, "With a client, give neither.", code="unpaired_command")
    starts = _parse_option(start_name, start, policies)
    stops = _parse_option(stop_name, stop, policies)
    for arguments, count in Counter(map(tuple, starts.values())).items():
        if count > 1 and not any("{policy}" in argument for argument in arguments):
            raise InputError(
                f"{start_name} is identical for two policies.",
                "Put {policy} in it, or give POLICY=COMMAND for each.",
                code="identical_start_commands",
            )
    return {name: {"start": starts[name], "stop": stops[name]} for name in policies}


def _parse_option(
    option_name: str, values: Sequence[str], policies: Sequence[str]
) -> dict[str, list[str]]:
    commands: dict[str | None, list[str]] = {}
    for value in values:
        name, command = split_assignment(value)
        policy, command = (name, command) if name in policies and command else (None, value)
        if policy in commands:
            raise InputError(
                f"{option_name} is given twice for {policy or 'all policies'}.",
                f"Give one for all, or POLICY=COMMAND for each of {format_list(policies)}.",
                code="duplicate_command",
            )
        commands[policy] = _split_command(option_name, command)
    by_policy = {name: commands.get(name, commands.get(None, [])) for name in policies}
    if missing := [name for name, arguments in by_policy.items() if not arguments]:
        cause = f"{option_name} has no command for {format_list(missing)}."
        remedy = "Give a command for each policy."
        raise InputError(cause, remedy, code="missing_command", values={"policies": missing})
    return by_policy


def _split_command(option_name: str, command: str) -> list[str]:
    try:
        arguments = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        cause = f"Cannot split {option_name} {command!r} into arguments: {error}."
        raise InputError(cause, code="invalid_command") from error
    if operators := sorted(_SHELL_OPERATORS.intersection(arguments)):
        cause = f"{option_name} has {format_list(operators)}, but commands run without a shell."
        raise InputError(cause, "Put the command in a script.", code="shell_operator_in_command")
    return arguments
