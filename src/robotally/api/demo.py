"""`robotally.demo`."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from robotally.api.report import report
from robotally.api.result import Result
from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.core.options import format_option_name

_EXAMPLE_FILES = ("runs.csv", "events.csv", "steps.parquet")
_DISCLAIMER = "These are simulated examples: no real robot or policy is described."


def demo(*, folder: str | Path = "robotally-demo") -> Result:
    """Copy the simulated examples to the directory `folder`, and write their report.html there."""
    directory = Path(folder)
    directory.mkdir(parents=True, exist_ok=True)
    for name in _EXAMPLE_FILES:
        content, path = files("robotally.examples").joinpath(name).read_bytes(), directory / name
        if not path.exists():
            with open_atomic_output(path) as temporary_path:
                temporary_path.write_bytes(content)
        elif path.read_bytes() != content:
            raise InputError(
                "This file differs from the example of the same name.",
                f"Move it, or choose another directory with {format_option_name('folder')}.",
                path,
                code="output_replaces_other_file",
            )
    runs, events, steps = (directory / name for name in _EXAMPLE_FILES)
    result = report(runs, steps, events=events, reference="human")
    result = replace(result, document=replace(result.document, preface=[_DISCLAIMER]))
    result.save(directory / "report.html")
    return result
