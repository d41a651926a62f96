"""Spell an option in a message as the caller writes it.

Messages name Python parameters by default. The command line installs its own `OptionSyntax`
at start-up, so that the same messages name flags there.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Protocol


class Placeholder(str):
    """A value that the user must replace, such as HZ. It is never quoted."""


class OptionSyntax(Protocol):
    """How one interface spells options and analyses."""

    def format_name(self, name: str) -> str: ...

    def list_arguments(self, options: Mapping[str, object]) -> list[str]: ...

    def join_arguments(self, arguments: Sequence[str]) -> str: ...

    def format_command(self, name: str) -> str: ...


class PythonSyntax:
    """Keyword arguments, as in `map={"outcome": "result"}, rate=20`."""

    def format_name(self, name: str) -> str:
        return f"`{name}`"

    def list_arguments(self, options: Mapping[str, object]) -> list[str]:
        return [f"{name}={_format_literal(value)}" for name, value in options.items()]

    def join_arguments(self, arguments: Sequence[str]) -> str:
        return ", ".join(arguments)

    def format_command(self, name: str) -> str:
        return f"`robotally.{name}`"


_syntax: OptionSyntax = PythonSyntax()


def set_option_syntax(syntax: OptionSyntax) -> None:
    """Use `syntax` for all later messages of this process."""
    global _syntax
    _syntax = syntax


def format_option_name(name: str) -> str:
    """Spell the parameter `name`: `max_steps` in Python, --max-steps on the command line."""
    return _syntax.format_name(name)


def format_options(**options: object) -> str:
    """Spell options with their values, quoted so that they can be pasted.

    `format_options(map={"ee": "state[0:3]"}, rate=Placeholder("HZ"))` gives
    `map={"ee": "state[0:3]"}, rate=HZ` in Python, and `--map 'ee=state[0:3]' --rate HZ` on the
    command line.
    """
    return _syntax.join_arguments(list_arguments(options))


def list_arguments(options: Mapping[str, object]) -> list[str]:
    """Spell `options` as separate arguments, with no shell quoting."""
    return _syntax.list_arguments(options)


def format_command(name: str) -> str:
    """Spell the analysis `name`: `robotally.check` in Python, `robotally check` in a shell."""
    return _syntax.format_command(name)


def _format_literal(value: object) -> str:
    match value:
        case Placeholder():
            return value
        case str() | os.PathLike():
            return json.dumps(str(value), ensure_ascii=False)
        case Mapping():
            items = (f"{_format_literal(k)}: {_format_literal(v)}" for k, v in value.items())
            return f"{{{', '.join(items)}}}"
        case list() | tuple():
            return f"[{', '.join(map(_format_literal, value))}]"
        case float():
            return f"{value:.12g}"
    return str(value)
