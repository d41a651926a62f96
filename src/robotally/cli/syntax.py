"""The one place that spells a Python parameter as a command-line flag."""

import shlex
from collections.abc import Iterator, Mapping, Sequence


class FlagSyntax:
    """The `OptionSyntax` of the command line."""

    def format_name(self, name: str) -> str:
        return "-o" if name == "output" else f"--{name.replace('_', '-')}"

    def list_arguments(self, options: Mapping[str, object]) -> list[str]:
        return list(build_arguments(options))

    def join_arguments(self, arguments: Sequence[str]) -> str:
        return shlex.join(arguments)

    def format_command(self, name: str) -> str:
        return f"`robotally {name}`"


def build_arguments(options: Mapping[str, object]) -> Iterator[str]:
    """Yield the command-line arguments that are equivalent to the keyword arguments `options`."""
    for name, value in options.items():
        flag = FlagSyntax().format_name(name)
        if isinstance(value, bool):
            yield flag if value else f"--no-{flag.removeprefix('--')}"
            continue
        for text in _format_values(value):
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _format_values(value: object) -> list[str]:
    """Return one argument for each occurrence of the flag."""
    match value:
        case None:
            return []
        case Mapping():
            return [f"{key}={','.join(_format_values(item))}" for key, item in value.items()]
        case list() | tuple():
            return [text for item in value for text in _format_values(item)]
        case float():
            return [f"{value:.12g}"]
    return [str(value)]
