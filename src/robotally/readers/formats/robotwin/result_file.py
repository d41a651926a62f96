"""`_result.txt`, which has a success rate and no trial count."""

import re
from pathlib import Path

import polars as pl

from robotally.core.encoding import read_text
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.readers.formats._sources import expand_counts
from robotally.readers.formats.robotwin.model import Run, Setting
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import RESTORE_REMEDY

FILE_NAME = "_result.txt"
MAX_FILE_BYTES = 2**20

_DEFAULT_TRIAL_COUNT = 100
_RATE = re.compile(r"(?m)^\s*(1\.0+|0\.\d+)\s*$")
_STATED_COUNT = re.compile(r"(?m)^Episodes: (\d{1,9})\s*$")
_VIDEO_NAME = re.compile(r"episode(\d+)\.mp4")


def parse_setting(path: Path) -> Setting | None:
    """Parse `eval_result/{task}/{policy}/{task_config}/{checkpoint}/{time}/_result.txt`."""
    names = path.absolute().parts[-7:-2]
    if len(names) == 5 and ("eval_result" in names[0] or names[3].startswith("demo_")):
        return Setting(*names[1:])
    return None


def read_rate(path: Path) -> tuple[float, int | None]:
    """Return the success rate in `path`, and the trial count if the file states one."""
    text = read_text(path) if path.stat().st_size <= MAX_FILE_BYTES else ""
    if len(rates := _RATE.findall(text)) != 1:
        cause = (
            f"Expected one success rate on a line of its own, and found {len(rates)}. The file "
            "is truncated, or RoboTwin did not write it."
        )
        raise InputError(cause, RESTORE_REMEDY, path, code="missing_rate_line")
    count_match = _STATED_COUNT.search(text)
    return float(rates[0]), int(count_match[1]) if count_match else None


def read_result_file(path: Path, options: SourceOptions) -> Run:
    """Read `path`, with the trial count from the file, `options`, or the videos beside it."""
    rate, trial_count = read_rate(path)
    trial_count = trial_count or _parse_trial_option(options) or _count_videos(path.parent, rate)
    if trial_count is None:
        raise InputError(
            f"The file has a success rate ({rate:g}) and no trial count.",
            f"State the count. RoboTwin's default is {_DEFAULT_TRIAL_COUNT}: "
            f"{format_options(set={'trials': _DEFAULT_TRIAL_COUNT})}.",
            path,
            code="missing_trial_count",
        )
    if not _is_possible_rate(rate, trial_count):
        raise InputError(
            f"A success rate of {rate:g} is impossible with {trial_count} trials.",
            "Correct the trial count.",
            path,
            code="impossible_rate",
            values={"rate": rate, "trial_count": trial_count},
        )
    counts = pl.DataFrame({"successes": [round(rate * trial_count)], "trials": [trial_count]})
    return Run(path, path.absolute().parent.name, parse_setting(path), expand_counts(counts, path))


def _parse_trial_option(options: SourceOptions) -> int | None:
    if (text := options.set.get("trials")) is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InputError(f"trials must be a positive integer, got {text!r}.", code="invalid_option")
    return int(text)


def _count_videos(directory: Path, rate: float) -> int | None:
    """RoboTwin saves every episode's video or none. A subset of them is no count."""
    matches = (_VIDEO_NAME.fullmatch(path.name) for path in directory.iterdir())
    numbers = {int(match[1]) for match in matches if match}
    # The first few videos of a longer run look complete, so require a conventional count.
    is_complete = len(numbers) in (50, _DEFAULT_TRIAL_COUNT) and max(numbers) == len(numbers) - 1
    return len(numbers) if is_complete and _is_possible_rate(rate, len(numbers)) else None


def _is_possible_rate(rate: float, trial_count: int) -> bool:
    return abs(rate * trial_count - round(rate * trial_count)) < 1e-6
