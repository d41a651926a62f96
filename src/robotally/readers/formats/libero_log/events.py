"""Extract the messages of a LIBERO evaluation log as a table of events."""

from enum import IntEnum, auto
from pathlib import Path

import polars as pl

from robotally.readers.formats._text_logs import CONTINUATION_INDENT, iter_matches


class Kind(IntEnum):
    SUITE = auto()
    TASK = auto()
    START = auto()  # number: the episode's 1-based number within its task
    ERROR = auto()
    RESULT = auto()  # number: 1 for success
    EPISODE_COUNT = auto()  # number: the running total
    SUCCESS_COUNT = auto()  # number: the running total
    FINAL_COUNT = auto()  # number: the run's total of episodes
    CUSTOM_STARTS = auto()  # an episode's number is not the index of a standard initial state


# Rich wraps a message, and appends the source location to its first line.
_LOCATION = r" +\S+\.py:\d+"
_SPACE = rf"(?:(?:{_LOCATION})? *\r?\n {{{CONTINUATION_INDENT},}}| +)"
RESULT_PATTERN = r"Success: (?:np\.|tensor\()?(?:True|False)"
# For each kind: the prefixes that identify it, and its pattern. A number needs a terminator,
# since the last line of a log may be truncated.
_MESSAGES = {
    Kind.SUITE: (["Task suite:"], rf"Task suite:{_SPACE}[\w.-]+"),
    Kind.TASK: (["Task:"], rf"Task: [^\r\n]*(?:\r?\n {{{CONTINUATION_INDENT},}}\S[^\r\n]*)*"),
    Kind.START: (["Starting"], r"Starting episode [0-9]{1,9}[./]"),
    Kind.ERROR: (["Caught", "Episode"], "Caught exception:|Episode error:"),
    Kind.RESULT: (["Success"], RESULT_PATTERN),
    Kind.EPISODE_COUNT: (
        ["# e"],
        rf"# episodes completed{_SPACE}so{_SPACE}far:{_SPACE}[0-9]{{1,9}}[ \r\n]",
    ),
    Kind.SUCCESS_COUNT: (["# s"], r"# successes: [0-9]{1,9}[ \r\n]"),
    Kind.FINAL_COUNT: (["Total"], r"Total episodes: [0-9]{1,9}[ \r\n]"),
    Kind.CUSTOM_STARTS: (["Using"], "Using initial states"),
}
_PATTERN = "|".join(pattern for _, pattern in _MESSAGES.values())
_NON_DIGITS = "abcdefghijklmnopqrstuvwxyz: \n"  # can precede the number that ends a message


def read_events(path: Path) -> pl.DataFrame:
    """Return the columns `kind`, `number` and `label`, with one row for each message in `path`."""
    text = pl.col("text")
    kind = pl.coalesce(
        pl.when(text.str.starts_with(prefix)).then(pl.lit(kind.value, pl.UInt8))
        for kind, (prefixes, _) in _MESSAGES.items()
        for prefix in prefixes
    )
    digits = text.str.head(-1).str.tail(10).str.strip_chars_start(_NON_DIGITS)
    number = (
        pl.when(pl.col("kind") == Kind.RESULT)
        .then(text.str.ends_with("True").cast(pl.Int32))
        .otherwise(digits.cast(pl.Int32, strict=False))
    )
    label = pl.when(pl.col("kind") <= Kind.TASK).then(text).cast(pl.Categorical)
    chunks = [
        matches.to_frame().with_columns(kind=kind).select("kind", number=number, label=label)
        for matches in iter_matches(path, _PATTERN)
    ]
    if not chunks:
        return pl.DataFrame(schema={"kind": pl.UInt8, "number": pl.Int32, "label": pl.Categorical})
    return pl.concat(chunks)


def parse_label_column(messages: pl.Series) -> pl.Series:
    """Return the names in `messages` of the kinds SUITE and TASK, with wrapped lines joined."""
    distinct = messages.unique().drop_nulls().cast(pl.String)
    names = (
        distinct.str.replace_all(_LOCATION, "")
        .str.replace(r"^[^:]*:", "")
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
    )
    return messages.cast(pl.String).replace(distinct, names).replace("", None)
