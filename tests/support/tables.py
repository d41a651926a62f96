"""Write small tables from one-line literals, and summarize how they are read."""

import openpyxl
import polars as pl

import robotally


def build_step_log(header, row_template, episodes=(0, 1)):
    """Return 20 steps of each episode. {success} is 1 only on the last step of episode 0."""
    rows = (
        row_template.format(
            e=episode,
            i=step,
            t=step / 20,
            clock=episode * 1.05 + step / 20,
            xyz=f"{(step / 20) ** 3},0,0",
            success=int((episode, step) == (0, 19)),
            last=int(step == 19),
        )
        for episode in episodes
        for step in range(20)
    )
    return "|".join([header, *rows])


def write_workbook(path, worksheets):
    """Write `worksheets`, which maps each name to its rows, to the XLSX file `path`."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in worksheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(path)
    return path


def write_tables(directory, files):
    """Write `files`: the text of a.csv, or texts by name, with "|" between rows.

    The text of a workbook is a mapping from worksheet names to such texts.
    """
    for name, content in ({"a.csv": files} if isinstance(files, str) else files).items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content.replace("|", "\n"), "utf-8")
        else:
            split = {
                n: [[c or None for c in r.split(",")] for r in text.split("|")]
                for n, text in content.items()
            }
            write_workbook(path, split)
    return directory


def count_by_policy(episodes):
    """Return the successes and the labelled episodes of each policy."""
    counts = episodes.table.group_by("policy").agg(
        successes=(pl.col("outcome") == "success").sum(),
        episodes=(pl.col("outcome") != "unlabelled").sum(),
    )
    return {policy: (successes, total) for policy, successes, total in counts.sort("policy").rows()}


def format_counts(source, **options):
    """Read `source`, and return "successes/episodes" for each policy in alphabetical order."""
    counts = count_by_policy(robotally.read(source, **options))
    return " ".join(f"{successes}/{total}" for successes, total in counts.values())
