"""Mutate inputs at random and analyse them. Run as a process: a crash or a hang must end it.

python -m support.fuzz FORMAT DIRECTORY COUNT
"""

import faulthandler
import importlib
import json
import random
import re
import sqlite3
import sys
import traceback
import warnings
from collections import Counter
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

import pandas as pd
import polars as pl
from support.study import build_study

import robotally

TIMEOUT_S = 60
TOKENS = [
    "", " ", "0",
    "-1", "1e308", "-1e308", "1e-320", "nan", "NaN", "inf", "null", "true", "[]", "{}",
    '""', '"', "9" * 30, "0.5", "1,5", "3:45", "6/10", "7/0", "Total", "success", "episode", "t",
    "_key", "^.*$", "*", "[1,2]", "2027-01-02", "π\x1b[0m", "\0", "\n", ",", "x" * 3000,
]  # fmt: skip
NUMBERS = [0, -1, 1, 2**31 - 1, 1e300, -1e300, 1e-300, float("nan"), float("inf"), None]
RUNS = pl.read_csv(str(files("robotally.examples") / "runs.csv")).head(24)


def write_runs_and_events(directory):
    RUNS.write_csv(directory / "runs.csv")
    events = pl.read_csv(str(files("robotally.examples") / "events.csv"))
    events.join(RUNS, on="episode", how="semi", maintain_order="left").write_csv(
        directory / "events.csv"
    )


def create_text_writer(name, content, encoding="utf-8"):
    return lambda directory: (directory / name).write_text(content, encoding) and None


def write_config(directory):
    write_runs_and_events(directory)
    (directory / "robotally.toml").write_text(
        'version = 1\nrate = 20\nevents = "events.csv"\nwhere = { task = ["towels", "spoons"] }\n'
        '[[source]]\npath = "runs.csv"\nfrom_path = "{variant}"\nset = { condition = "dim" }\n'
        'map = { policy = "policy", episode = "Episode" }\nunits = { duration_s = "s" }\n'
    )


TABLE_WRITERS = {
    "runs and events": write_runs_and_events,
    "robotally.toml": write_config,
    "UTF-16": create_text_writer(
        "a.csv", "Title\n" + RUNS.write_csv(separator=";", decimal_comma=True), "utf-16"
    ),
    "JSON Lines": lambda directory: RUNS.write_ndjson(directory / "a.jsonl"),
    "Parquet runs": lambda directory: RUNS.write_parquet(directory / "a.parquet"),
    "XLSX": lambda directory: RUNS.write_excel(directory / "a.xlsx") and None,
    "ODS": lambda directory: pd.DataFrame(RUNS.to_dicts()).to_excel(directory / "a.ods"),
    "counts": create_text_writer(
        "a.csv", "policy,condition,trials,successes\na,baseline,9,6\na,dim,8,1\nTotal,,17,7"
    ),
    "wide": create_text_writer(
        "a.csv", "trial,a_success,a_time,b_success,b_time\n1,yes,3:45,no,9\n2,no,5 s,no,8"
    ),
    "fractions": create_text_writer("a.csv", "task,act,pi0\ncups_light_3,6/10,1/8\npens,2/10,8/8"),
    "fieldtrial": create_text_writer(
        "a.csv",
        "trial_id,seq,block,condition,arm,status,success,termination,duration_s\n"
        "a,1,1,s=1,p,completed,True,success,3\nb,2,1,s=1,q,completed,False,timeout,9",
    ),
}


def list_writers():
    """Return, by format name, a function that fills a directory and may return reading options."""
    modules = sorted(Path(__file__).parent.glob("write_*.py"))
    formats = [f for p in modules for f in importlib.import_module(f"support.{p.stem}").FORMATS]

    def create_writer(format):
        episodes = [
            episode for episode in build_study(4, 12) if episode.success or not format.all_succeed
        ]
        return lambda directory: format.write(directory, episodes)

    return {format.name: create_writer(format) for format in formats} | TABLE_WRITERS


def mutate_bytes(path, rng):
    data = bytearray(path.read_bytes())
    index = rng.randrange(len(data) + 1)
    mutation = rng.choice(["cut", "flip", "flip", "delete", "repeat"])
    if mutation == "cut":
        del data[index:]
    elif mutation == "delete":
        del data[index : index + rng.choice([1, 8, 200])]
    elif mutation == "repeat":
        data[index:index] = data[index : index + rng.choice([1, 40, 2000])]
    else:
        for _ in range(rng.choice([1, 1, 4, 20]) if data else 0):
            data[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
    path.write_bytes(data)


def mutate_text(text, rng):
    words = list(re.finditer(r'"[^"\n]{0,60}"|[\w.+-]+', text))
    if not words:
        return rng.choice(TOKENS)
    word, token = (
        rng.choice(words),
        rng.choice([*TOKENS, *(rng.choice(words)[0] for _ in range(12))]),
    )
    if rng.random() < 0.3:
        return text.replace(word[0], token)
    return text[: word.start()] + token + text[word.end() :]


def mutate_parquet(path, rng):
    table = pl.read_parquet(path)
    column = table[rng.choice(table.columns)]
    mutation = rng.choice(["drop", "retype", "cell", "cell", "all", "rows"])
    value = rng.choice(NUMBERS if column.dtype.is_numeric() else [*TOKENS, None])
    value = pl.lit(value if column.dtype.is_numeric() or column.dtype == pl.String else None)
    is_mutated = pl.int_range(pl.len()) == rng.randrange(max(table.height, 1))
    {
        "drop": lambda: table.drop(column.name),
        "retype": lambda: table.with_columns(
            pl.lit(rng.choice(["a", 1.5, True, [1.0]])).alias(column.name)
        ),
        "cell": lambda: table.with_columns(pl.when(~is_mutated).then(column).otherwise(value)),
        "all": lambda: table.with_columns(
            value.cast(column.dtype, strict=False).alias(column.name)
        ),
        "rows": lambda: table.sample(
            rng.choice([0, 1, table.height]), with_replacement=True, seed=0
        ),
    }[mutation]().write_parquet(path)


def mutate_database(path, rng):
    with closing(sqlite3.connect(path)) as database, database, suppress(sqlite3.Error):
        table = rng.choice(
            database.execute("SELECT name FROM sqlite_master WHERE type='table'").fetchall()
        )[0]
        rows = database.execute(f"SELECT rowid, * FROM {table}")
        names, records = [column[0] for column in rows.description], rows.fetchall()
        if records:
            row, index = rng.choice(records), rng.randrange(1, len(names))
            value = (
                mutate_text(row[index], rng) if isinstance(row[index], str) else rng.choice(NUMBERS)
            )
            database.execute(
                f'UPDATE {table} SET "{names[index]}" = ? WHERE rowid = ?', (value, row[0])
            )


def mutate_file(path, rng):
    """Mutate `path`, mostly within its own structure, which reaches deeper than random bytes."""
    head = path.read_bytes()[:6]
    if rng.random() < 0.3:
        mutate_bytes(path, rng)
    elif head.startswith(b"PAR1"):
        mutate_parquet(path, rng)
    elif head == b"SQLite":
        mutate_database(path, rng)
    elif path.suffix in (".csv", ".json", ".jsonl", ".toml", ".yaml"):
        encoding = "utf-16" if head.startswith(b"\xff\xfe") else "utf-8"
        path.write_text(mutate_text(path.read_text(encoding), rng), encoding)
    else:
        mutate_bytes(path, rng)


def run_analyses(source, options, original, rng):
    """Return whether the input was read. Raise on anything but a result or an InputError."""
    try:
        episodes = robotally.read(source, **options)
    except robotally.InputError:
        return False
    others = ["check", "items", "compare", "robustness"]
    for name in ["success", "motion", "throughput", rng.choice(others)]:
        with suppress(robotally.InputError):
            result = getattr(robotally, name)(episodes)
            json.loads(result.to_json(), parse_constant=lambda word: 1 / 0)
            for table in result.tables.values():
                assert all(c.is_finite().all() for c in table if c.dtype.is_float())
            non_finite_words = set(re.findall(r"\b(?:nan|inf)\b", repr(result)))
            # A mutated label may be episode of these words.
            assert all(
                word.encode() in original.lower().replace(b"\0", b"") for word in non_finite_words
            ), repr(result)
    return True


def main(name, directory, count):
    directory = Path(directory) / "policy"
    directory.mkdir(parents=True)
    options = list_writers()[name](directory) or {}
    source = next(directory.glob("robotally.toml"), directory)
    paths = sorted(
        p for p in directory.parent.rglob("*") if p.is_file() and p.suffix not in (".mp4", ".png")
    )
    paths += [source] * 4 * source.is_file()
    assert run_analyses(source, options, b"", random.Random(0)), "the valid input must be read"
    totals = Counter()
    warnings.simplefilter("error", RuntimeWarning)
    for number in range(int(count)):
        rng = random.Random(f"{name} {number}")
        path = rng.choice(paths)
        original = path.read_bytes()
        mutate_file(path, rng)
        print(number, path.name, file=sys.stderr)
        faulthandler.dump_traceback_later(TIMEOUT_S, exit=True)
        try:
            content = path.read_bytes() + b"nan inf" * (path.suffix == ".parquet")
            totals["read" if run_analyses(source, options, content, rng) else "refused"] += 1
        except BaseException:
            totals["failed"] += 1
            print(f"{name}, mutation {number} of {path.name}\n{traceback.format_exc()}")
        faulthandler.cancel_dump_traceback_later()
        path.write_bytes(original)
    print(dict(totals))
    return bool(totals["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
