"""RoboTwin's console output, which has the running totals after each episode."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.readers.formats._sources import build_outcome_column
from robotally.readers.formats._text_logs import find_line_number, iter_matches
from robotally.readers.formats.robotwin.model import Run, Setting

MARKERS = ("current seed: ",)

_TOTALS = r"Success rate: ([0-9]{1,9})/([0-9]{1,9}) => [0-9.]+%, current seed: ([0-9]+)[\s,]"
_SETTING = r"[\w.-]+ \| [\w./-]+ \| [\w.-]+ \| \S+"


def iter_console_runs(path: Path) -> Iterator[Run]:
    """Yield the runs in the log `path`. The totals restart in each."""
    rows: list[tuple[int, int, str]] = []
    setting = run_setting = None
    result_count = run_count = 0
    for matches in iter_matches(path, f"{_TOTALS}|{_SETTING}"):
        for text in matches:
            if not (totals := re.match(_TOTALS, text)):
                setting = Setting(*text.split(" | "))
                continue
            successes, number = int(totals[1]), int(totals[2])
            if number == 1 and rows:
                yield _build_run(path, run_count := run_count + 1, run_setting, rows)
                rows = []
            increment = successes - (rows[-1][0] if rows else 0)
            if (
                number != len(rows) + 1
                or increment not in (0, 1)
                or (rows and setting != run_setting)
            ):
                raise InputError(
                    f"The totals {successes}/{number} do not continue those of the previous "
                    "episode. Lines are missing, or several processes wrote to the file.",
                    "Use the complete log, with one file for each process.",
                    path,
                    find_line_number(path, _TOTALS, result_count),
                    code="log_totals_mismatch",
                )
            rows.append((successes, increment, f"seed{totals[3]}"))
            run_setting, result_count = setting, result_count + 1
    if rows:
        yield _build_run(path, run_count + 1, run_setting, rows)


def _build_run(
    path: Path, number: int, setting: Setting | None, rows: list[tuple[int, int, str]]
) -> Run:
    table = pl.DataFrame(rows, schema=["total", "increment", "start"], orient="row")
    episodes = table.select(
        "start", build_outcome_column(pl.col("increment") == 1), episode=pl.int_range(pl.len())
    )
    return Run(path, path.stem if number == 1 else f"{path.stem} run {number}", setting, episodes)
