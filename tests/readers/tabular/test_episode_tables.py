"""The same runs, saved and typed in each ordinary layout, give the same leaderboard."""

import csv
import datetime
import io
import json
from contextlib import nullcontext

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.diagnostics import get_codes, raises_input_error
from support.tables import write_workbook

import robotally

HEADER = ["Run", "Model", "Object", "Result", "Items loaded", "Items moved", "Duration (s)"]
ROWS = [
    [1, "Größe", "cups", "success", 10, 10, 120.5],
    [2, "Größe", "cups", "timeout", 10, 6, 300],
    [3, "Größe", "cups", "success", 10, 10, 135],
    [4, "act", "cups", "fail", 10, 3, 225],
    [5, "act", "cups", "success", 10, 10, 181.25],
    [6, "act", "cups", "fail", 10, 7, 1300],
]
EXPECTED = [
    ("Größe", 1, 26 * 3600 / 555.5, 26 / 30, 555.5),
    ("act", 2, 20 * 3600 / 1706.25, 2 / 3, 1706.25 / 2),
]


def assert_leaderboard(*sources, **options):
    leaderboard = robotally.throughput(*sources, **options)["leaderboard"]
    actual = leaderboard.select("policy", "rank", "uph", "completion", "mtbf_s").rows()
    assert actual == [pytest.approx(row) for row in EXPECTED]


def format_csv(rows, delimiter=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


def replace_column(position, values, header=None):
    names = [*HEADER[:position], header or HEADER[position], *HEADER[position + 1 :]]
    return [
        names,
        *([*r[:position], v, *r[position + 1 :]] for r, v in zip(ROWS, values, strict=True)),
    ]


def write_csv(directory, content, name="runs.csv", encoding="utf-8"):
    path = directory / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(
        (content if isinstance(content, str) else format_csv(content)).encode(encoding)
    )
    return path


DECIMAL_COMMAS = replace_column(6, ["120,5", "300", "135", "225", "181,25", "1.300,0"])
LAYOUTS = {
    "plain": [HEADER, *ROWS],
    "title": [["Trials, week 12"], [], ["Operator:", "night shift"], HEADER, *ROWS],
    "blank rows": [HEADER, ROWS[0], [], [""] * 7, *ROWS[1:], []],
    "total": [HEADER, *ROWS, ["Total", "", "", "", 60, 46, 2261.75]],
    "footnote": [HEADER, *ROWS, [], ["The arm was serviced after run 3."]],
    "repeated header": [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
    "empty column": [["", *row] for row in [HEADER, *ROWS]],
    "upper case": [[name.upper() for name in HEADER], *ROWS],
    "no ids": [row[1:] for row in [HEADER, *ROWS]],
    "label case": replace_column(1, ["Größe", "größe ", "Größe", "act", " ACT", "act"]),
    "ticks": replace_column(3, ["✓", "✗", "✓", "✗", "✓", "✗"]),
    "yes and no": replace_column(3, ["Yes", "no", "YES", "No", "yes", "no"], "Success?"),
    "decimal commas": DECIMAL_COMMAS,
    "thousands": replace_column(6, ["120.5", "300", "135", "225", "181.25", "1,300"]),
    "clock": replace_column(
        6, ["2:00.5", "5:00", "2:15", "3:45", "3:01.25", "0:21:40"], "Duration"
    ),
    "words": replace_column(6, ["120.5 s", "5 min", "2m15s", "3 min 45 s", "181.25", "1300 sec"]),
    "minutes": replace_column(6, [row[6] / 60 for row in ROWS], "Time (min)"),
    "units row": [
        [*HEADER[:6], "Duration"],
        [""] * 6 + ["min"],
        *([*r[:6], r[6] / 60] for r in ROWS),
    ],
    "fractions": [
        [*HEADER[:4], "Items", HEADER[6]],
        *([*r[:4], f"{r[5]}/{r[4]}", r[6]] for r in ROWS),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_layout_gives_the_same_leaderboard(tmp_path, layout, kind):
    assert_leaderboard(
        write_csv(tmp_path, LAYOUTS[layout])
        if kind == "csv"
        else write_workbook(tmp_path / "runs.xlsx", {"runs": LAYOUTS[layout]})
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_encoding_and_separator_give_the_same_leaderboard(tmp_path, encoding, delimiter):
    assert_leaderboard(
        write_csv(tmp_path, format_csv(DECIMAL_COMMAS, delimiter), "runs [1].csv", encoding)
    )


def test_container_gives_the_same_leaderboard(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_excel(tmp_path / "a.ods", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    records = frame.to_dict("records")
    write_csv(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl")
    write_csv(tmp_path, json.dumps(records, indent=1), "a.json")
    for source in [
        *tmp_path.iterdir(),
        frame,
        frame.set_index("Run"),
        pl.from_pandas(frame).lazy(),
        tmp_path,
    ]:
        assert_leaderboard(source)


def test_workbook_skips_worksheets_without_runs(tmp_path):
    summary = [["Model", "Success rate"], ["act", "33%"]]
    assert_leaderboard(
        write_workbook(
            tmp_path / "runs.xlsx",
            {"readme": [["How to fill this in"]], "runs": LAYOUTS["plain"], "summary": summary},
        )
    )
    tabs = {
        p: [[*r[:1], *r[2:]] for r in [HEADER, *ROWS] if r[1] in (p, "Model")]
        for p in ("act", "Größe")
    }
    assert_leaderboard(write_workbook(tmp_path / "runs.xlsx", tabs))


@pytest.mark.parametrize(
    ("number_format", "cells", "expected"),
    [
        ("h:mm", [(3, 45), (0, 8)], [8, 225]),
        ("h:mm:ss", [(0, 3, 45), (0, 0, 8)], [8, 225]),
        ("mm:ss", [(0, 2), (0, 5)], [120, 300]),
        ("h:mm:ss", [(7, 30), (8, 0)], None),
    ],
)
def test_workbook_times_are_read_as_displayed(tmp_path, number_format, cells, expected):
    book = openpyxl.Workbook()
    book.active.append(["success", "duration"])
    for row, cell in enumerate(cells, 2):
        book.active.append([1, datetime.time(*cell)])
        book.active.cell(row, 2).number_format = number_format
    book.save(tmp_path / "runs.xlsx")
    with nullcontext() if expected else raises_input_error("ambiguous_duration"):
        assert sorted(robotally.read(tmp_path).table["duration_s"]) == expected


@pytest.mark.parametrize(
    ("rows", "code", "row"),
    [
        (replace_column(5, [10, 11, 10, 3, 10, 7]), "invalid_count", 3),
        (replace_column(5, [10, 6.5, 10, 3, 10, 7]), "invalid_value", 3),
        (replace_column(6, [1, 2, -3, 4, 5, 6]), "invalid_value", 4),
        (replace_column(6, [1, 2, "inf", 4, 5, 6]), "invalid_value", 4),
        (replace_column(6, [1, 2, "soon", 4, 5, 6]), "invalid_duration", 4),
        (replace_column(6, [1, 2, "1,300", 4, 5, 6]), "ambiguous_number", 4),
        (replace_column(6, ["3:45:00"] * 6), "ambiguous_duration", 2),
        (replace_column(3, ["ok", "ok", "ok", "F", "ok", "ok"]), "unknown_outcome", 5),
        (replace_column(1, ["a", "", "", "b", "", ""]), "blank_label", 3),
        (replace_column(0, [1, 1, 3, 4, 5, 6]), "conflicting_episodes", 3),
        (replace_column(5, ["2027-06-10"] * 6), "count_is_date", 2),
        ([HEADER, ROWS[0], [*ROWS[1][:6], 300, 5]], "too_many_cells", 3),
        ([HEADER, *[ROWS[0]] * 99, [*ROWS[1][:6], 300, 5]], "too_many_cells", 101),
        ([HEADER], "no_episodes", None),
        ([], "not_a_table", None),
        (
            [["result", "items"], ["ACT policy"], ["ok", 1], ["Other policy"], ["ok", 1]],
            "heading_row",
            2,
        ),
    ],
)
def test_invalid_cell_is_rejected_at_its_row(tmp_path, rows, code, row):
    with raises_input_error(code) as error:
        robotally.read(write_csv(tmp_path, rows))
    assert (str(error.value.file), error.value.row) == (str(tmp_path / "runs.csv"), row)


@pytest.mark.parametrize(
    ("rows", "row"),
    [(replace_column(5, [10, "", 10, 3, 10, 7]), 3), (replace_column(5, [1] * 6, "Things"), None)],
)
def test_missing_item_count_is_located_by_the_analysis(tmp_path, rows, row):
    with pytest.raises(robotally.InputError) as error:
        robotally.throughput(write_csv(tmp_path, rows))
    assert (str(error.value.file), error.value.row) == (str(tmp_path / "runs.csv"), row)


def list_counts(source, **options):
    table = robotally.success(source, **options)["success"]
    return table.select("policy", "condition", "successes", "episodes").rows()


@pytest.mark.parametrize(
    "content",
    [
        "policy,condition,trials,successes\na,dim,10,6\nb,dim,8,1\nOverall,,18,7",
        "policy,condition,n,success\na,dim,10,6\nb,dim,8,1",
        "policy,condition,successes,failures\na,dim,6,4\nb,dim,1,7",
        "policy,condition,success\na,dim,6/10\nb,dim,1 / 8",
        "condition,a,b\ndim,6/10,1/8\nTotal,6/10,1/8",
        "condition,a,b\n" + "dim,✓,yes\n" + "dim,✓,no\n" * 5 + "dim,✗,no\n" * 2 + "dim,✗,\n" * 2,
    ],
)
def test_count_layouts_give_the_same_counts(tmp_path, content):
    assert list_counts(write_csv(tmp_path, content)) == [("a", "dim", 6, 10), ("b", "dim", 1, 8)]


def test_column_groups_become_paired_policies(tmp_path):
    content = ",pi0,,pi0 fast,\ntrial,success,time (s),success,time (s)\n1,yes,4,no,9\n2,no,5,no,8"
    table = robotally.read(write_csv(tmp_path, content)).table
    assert table.select("policy", "block", "outcome", "duration_s").rows() == [
        ("pi0", "1", "success", 4),
        ("pi0", "2", "failure", 5),
        ("pi0 fast", "1", "failure", 9),
        ("pi0 fast", "2", "failure", 8),
    ]


def test_time_of_day_is_not_a_duration(tmp_path):
    table = robotally.read(write_csv(tmp_path, "policy,success,time\na,1,11:40\na,0,11:45")).table
    assert table["duration_s"].count() == 0


def test_read_sample_sheets(samples):
    sheets = samples / "sheets"
    letter_counts = list_counts(
        sheets / "so101_letter_codes.csv", map={"outcome": "code"}, success_means="S"
    )
    assert sum(row[2] for row in letter_counts) == 34 and sum(row[3] for row in letter_counts) == 36
    assert robotally.success(sheets / "counts_with_total_row.csv")["totals"]["rate"].item() == 0.86
    assert list_counts(sheets / "fieldtrial_export.csv") == [
        ("baseline", "baseline", 23, 39),
        ("q50", "baseline", 34, 39),
    ]
    with raises_input_error("rates_without_counts"):
        list_counts(sheets / "summary_only.xlsx")
    assert "ids_reused" in get_codes(robotally.read(sheets / "pi0_clutter"))
    clutter = robotally.read(sheets / "pi0_clutter", from_path="{task}/{suite}/{condition}")
    raw = pl.read_csv(sheets / "pi0_clutter" / "**" / "results.csv")
    totals = robotally.success(clutter)["totals"].select("policy", "successes", "episodes")
    assert totals.rows() == [
        (p, raw[f"{p}_success"].sum(), raw.height) for p in ("baseline", "cgvd")
    ]


def test_fieldtrial_export_excludes_voided_trials(tmp_path):
    header = "trial_id,seq,block,condition,arm,status,success,termination,duration_s\n"
    rows = (
        "a,1,1,s=1,p,invalid,,,\n"
        "b,2,1,s=1,p,completed,False,robot_fault,3\n"
        "c,3,2,s=2,p,completed,True,timeout,9"
    )
    episodes = robotally.read(write_csv(tmp_path, header + rows))
    assert episodes.table.select("start", "outcome").rows() == [
        ("s=1", "error"),
        ("s=2", "success"),
    ]
    assert [(reason.code, count) for reason, count in episodes.excluded.items()] == [
        ("voided_in_fieldtrial", 1)
    ]


@given(st.integers(0, 10**7), st.sampled_from(["{:.2f}", "{:,.2f}", "{:_.2f}"]), st.booleans())
def test_parse_numbers_in_any_locale(cents, style, comma):
    cell = style.format(cents / 100).replace("_", "\u00a0")
    cell = cell.translate(str.maketrans(".,", ",.")) if comma else cell
    frame = pl.DataFrame({"policy": "p", "success": 1, "duration": [cell]})
    assert robotally.read(frame).table["duration_s"].item() == cents / 100


def test_streamed_sheet_is_cleaned_and_validated(tmp_path):
    rows = [
        f"run {n},{'ab'[n % 2]},{['success', 'failed'][n % 3 > 0]},{n % 9}" for n in range(120_000)
    ]
    header, path = "episode,policy,outcome,duration_s", tmp_path / "runs.csv"
    rows[70_000:70_000] = [",,,", header, " , , , "]
    rows[110_000] = rows[110_000].replace(",a,", ", A ,").replace(",b,", ", B ,")
    path.write_text("\n".join([header, *rows, "Total,,40000,480000"]))
    table = robotally.read(path).table
    assert table["policy"].value_counts().sort("policy").rows() == [("a", 60_000), ("b", 60_000)]
    number = pl.col("episode").str.slice(4).cast(pl.Int64)
    is_consistent = (pl.col("duration_s") == number % 9) & (
        pl.col("outcome").eq("success") == (number % 3 == 0)
    )
    assert table.select(is_consistent.all()).item()
    path.write_text("\n".join([header, *rows, "last,a,success,-1"]))
    with raises_input_error("invalid_value") as error:
        robotally.read(path)
    assert error.value.row == 120_005


def test_workbook_restores_formats_errors_and_merges(tmp_path):
    workbook = openpyxl.Workbook()
    worksheet = workbook.active
    rows = [
        [None, "policy", "success", "began", "duration"],
        [None, "a", 1, datetime.time(9, 30), datetime.time(0, 4)],
        [None, None, 0, datetime.time(9, 40), datetime.time(2, 30)],
    ]
    for row in [[], *rows]:
        worksheet.append(row)
    for cell, number_format in {"D3": "h:mm", "D4": "h:mm", "E3": "mm:ss", "E4": "[h]:mm"}.items():
        worksheet[cell].number_format = number_format
    worksheet.merge_cells("B3:B4")
    workbook.create_sheet("old").append(["success"])
    workbook["old"].sheet_state = "hidden"
    workbook.save(tmp_path / "runs.xlsx")
    episodes = robotally.read(tmp_path / "runs.xlsx")
    assert sorted(episodes.table.select("policy", "duration_s").rows()) == [("a", 150), ("a", 240)]
    assert "hidden_worksheet" in [entry.code for entry in episodes.account.unused]
    worksheet["C4"] = "#VALUE!"
    workbook.save(tmp_path / "runs.xlsx")
    with raises_input_error("formula_error") as error:
        robotally.read(tmp_path / "runs.xlsx", success_means="1")
    assert error.value.row == 4


@pytest.mark.parametrize("encoding", ["shift_jis", "gb18030", "utf-32"])
def test_encoding_option_names_any_codec(tmp_path, encoding):
    path = write_csv(tmp_path, "policy,success\n方策,1\n方策,0", encoding=encoding)
    assert list_counts(path, encoding=encoding) == [("方策", "baseline", 1, 2)]
    with raises_input_error("invalid_encoding"):
        robotally.read(path, encoding="ascii")
    with raises_input_error("invalid_option"):
        robotally.read(path, encoding="no such codec")
