"""Match the rows of a label sheet or an event table to episodes, and merge their values."""

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.fields import FILE, KEY, LABELS, ROW
from robotally.episodes.labels import normalize_label_column

_ID, _STEM = "_id", "_stem"
_MATCHED_LABELS = (*LABELS, "variant", "seed", "session", "day", "run", "env_id", "env_idx")


def match_episodes(
    rows: pl.DataFrame, table: pl.DataFrame, *, is_unique: bool, requires_policy: bool = True
) -> pl.Series:
    """Return the KEY in `table` of each of `rows`, or null.

    Rows match on the id, where 7, 007 and episode_000007 are equal, and on each label that both
    sides share a value of.

    Args:
        rows: The rows to match, with `episode`, FILE and ROW.
        table: The episodes.
        is_unique: Whether no two rows may match one episode.
        requires_policy: Whether policies must match even if the sides share none.
    """
    left, right = _select_keys(rows, is_loose=True), _select_keys(table, is_loose=True)
    if right[_ID].n_unique() < table["episode"].n_unique():
        left, right = _select_keys(rows, is_loose=False), _select_keys(table, is_loose=False)
    complete = [c.name for c in left if c.name in right.columns and not c.has_nulls()]
    keys = [n for n in complete if n == _ID or left[n].is_in(right[n].implode()).any()]
    keys = keys if _ID in keys else [_ID, *keys]
    if requires_policy and "policy" in complete and "policy" not in keys:
        raise InputError(
            f"The table is about {rows['policy'][0]!r}, but the episodes are of "
            f"{table['policy'][0]!r}.",
            "Pass the table of these episodes, or remove its policy column.",
            rows[FILE][0],
            code="policy_mismatch",
        )
    candidates = (
        right.with_columns(table[KEY]).group_by(keys).agg(pl.col(KEY).first(), _count=pl.len())
    )
    joined = left.join(candidates, on=keys, how="left", maintain_order="left")
    is_ambiguous, cause = joined["_count"] > 1, "matches several episodes."
    if is_unique and not is_ambiguous.any():
        is_ambiguous = joined[KEY].is_not_null() & ~joined[KEY].is_first_distinct()
        cause = "also has an earlier row."
    if is_ambiguous.any():
        row = rows.row(is_ambiguous.arg_true()[0], named=True)
        raise InputError(
            f"Episode {row['episode']!r} {cause}",
            "Add a policy, task, condition or file column that identifies the episode.",
            row[FILE],
            row[ROW],
            code="ambiguous_episode_match",
        )
    return joined[KEY]


def check_id_ranges(rows: pl.DataFrame, keys: pl.Series, table: pl.DataFrame) -> None:
    """Reject `rows` if some match no episode while some episodes have no row.

    Ids from 1 against ids from 0 would otherwise label every episode wrongly.
    """
    unmatched_rows = rows.filter(keys.is_null())
    unmatched_ids = table.filter(~pl.col(KEY).is_in(keys.drop_nulls().implode()))["episode"].sort()
    if unmatched_rows.height and len(unmatched_ids):
        raise InputError(
            f"There is no episode {unmatched_rows['episode'][0]!r}, and the sheet has no row for "
            f"episode {unmatched_ids[0]!r}.",
            "Make the ids and labels agree; one side may count from 0.",
            unmatched_rows[FILE][0],
            unmatched_rows[ROW][0],
            code="episode_id_mismatch",
        )


def merge_values(table: pl.DataFrame, rows: pl.DataFrame, *, overrides: bool) -> pl.DataFrame:
    """Copy the values of `rows` to the episodes with the same KEY.

    A value fills a null or, with `overrides`, replaces the episode's own value.
    """
    names = [c.name for c in rows if c.name[0] != "_" and c.name != "episode" and c.count()]
    if not names:
        return table
    values = rows.group_by(KEY).agg(pl.col(names).drop_nulls().first().name.prefix("_new "))
    table = table.with_columns(
        pl.lit(None, rows.schema[n]).alias(n) for n in names if n not in table.columns
    )
    order = -1 if overrides else 1
    merged = (pl.coalesce([name, f"_new {name}"][::order]).alias(name) for name in names)
    joined = table.join(values, on=KEY, how="left", maintain_order="left")
    return joined.with_columns(merged).drop(values.drop(KEY).columns)


def normalize_ids(ids: pl.Expr) -> pl.Expr:
    """Return a key that is equal for 7, 007 and episode_000007."""
    pattern = r"^(?:(?:episode|ep|demo|traj|trial|run|rollout)[ _#-]?)?0*(\d+)(?:\.0)?$"
    return normalize_label_column(ids.cast(pl.String)).str.replace(pattern, "${1}")


def find_file_column(frame: pl.DataFrame) -> str | None:
    """Return the column in which a sheet states the file that each row is about."""
    return next((c for c in frame.columns if c.casefold() in ("file", "bag", "dataset")), None)


def _select_keys(frame: pl.DataFrame, *, is_loose: bool) -> pl.DataFrame:
    ids = (normalize_ids if is_loose else normalize_label_column)(pl.col("episode"))
    column = find_file_column(frame)
    path = (pl.coalesce(column, FILE) if column else pl.col(FILE)).str.strip_chars_end("/\\")
    return frame.select(
        ids.alias(_ID),
        normalize_label_column(path.str.extract(r"([^/\\]+?)(?:\.\w{1,8})?$")).alias(_STEM),
        *(normalize_label_column(pl.col(n)) for n in _MATCHED_LABELS if n in frame.columns),
    )
