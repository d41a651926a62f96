"""The command of an analysis, which calls the public function of the same name."""

import importlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from robotally.cli.options import JSON_OPTION, OUTPUT_OPTION, READING_OPTIONS, SUMMARY_OPTION
from robotally.cli.output import show_result
from robotally.cli.startup import defer_numpy_submodules
from robotally.cli.syntax import build_arguments


class AnalysisCommand(click.Command):
    """A command with PATH..., `options`, the reading options, --json and -o.

    Args:
        name: The name of the command and of the function.
        help: The help text.
        options: The options of the analysis, named as the parameters of the function.
        list_flags: The flags that take every argument up to the next flag.
        paths_required: Whether at least one path must be given.
        default_output: The file to write if neither -o nor --json is given.
    """

    def __init__(
        self,
        name: str,
        help: str,
        options: Sequence[click.Option],
        *,
        list_flags: Collection[str] = (),
        paths_required: bool = True,
        default_output: Path | None = None,
    ) -> None:
        paths = click.Argument(["paths"], nargs=-1, required=paths_required)
        parameters = [*options, *READING_OPTIONS, JSON_OPTION, OUTPUT_OPTION, SUMMARY_OPTION, paths]
        super().__init__(name, callback=self._run_analysis, params=parameters, help=help)
        self._list_flags, self._default_output = list_flags, default_output

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_repeat_list_flags(args, self._list_flags)))

    def _run_analysis(
        self,
        paths: Sequence[str],
        as_json: bool,
        outputs: Sequence[Path],
        summary: Path | None,
        **options: Any,
    ) -> None:
        from robotally.core.files import open_atomic_output

        defer_numpy_submodules()
        if self._default_output and not outputs and not as_json:
            outputs = [self._default_output]
        for output in outputs:
            from robotally.renderers.output import check_output_format

            check_output_format(output)
        function = getattr(importlib.import_module("robotally"), str(self.name))
        result = function(*paths, **options)
        if summary is not None:
            with open_atomic_output(summary, result.document.input_files) as temporary_path:
                temporary_path.write_text(result.to_summary(), "utf-8", "backslashreplace")
        reading = {str(option.name): options[str(option.name)] for option in READING_OPTIONS}
        # A path that starts with a hyphen would be parsed as a flag in a suggested command.
        paths = [f"./{path}" if path.startswith("-") else path for path in paths]
        show_result(result, as_json, outputs, [*paths, *build_arguments(reading)])


def _repeat_list_flags(arguments: Sequence[str], list_flags: Collection[str]) -> Iterator[str]:
    """Rewrite `--policies A B` as `--policies A --policies B`, which Click can parse."""
    flag, value_count = None, 0
    for argument in arguments:
        if argument.startswith("-"):
            name, separator, _ = argument.partition("=")
            flag, value_count = name if name in list_flags else None, len(separator)
        elif value_count >= 2 and arguments[0].startswith("-") and Path(argument).exists():
            flag = None  # the paths did not come first, so they start here
        elif flag is not None:
            if value_count:
                yield flag
            value_count += 1
        yield argument
