"""Every format holds the same numbers and the same labels, and is written safely."""

import csv
import hashlib
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.diagnostics import raises_input_error
from support.documents import (
    MARKUP_LABELS,
    ParsedPage,
    build_item_runs,
    compile_latex,
    run_program,
    save_text,
)
from support.simulate import ARTICLE, build_step_study

import robotally
from robotally.core.text import escape_control_characters
from robotally.renderers import latex, markdown
from robotally.suites.libero_plus import CATEGORIES

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def read_svg_texts(path):
    texts = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()) for text in texts]


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_numbers_agree_across_formats(tmp_path):
    result = robotally.throughput(ARTICLE)
    uph_high = result["leaderboard"]["uph_high"][0]
    row = [
        "1",
        "A",
        "4",
        "2",
        f"137.1 [0.0, {uph_high:.1f}]",
        "80.0% [20.9, 96.8]",
        "420 [180, 980]",
    ]
    page = ParsedPage(save_text(result, tmp_path / "r.html"))
    assert row in page.rows
    assert (
        f"A\nUnits/hour: {row[4]}"
        in page.figures["throughput-leaderboard"][0]["columns"]["tip"]["levels"]
    )
    assert row in ParsedPage(result._repr_html_()).rows
    assert row in ParsedPage(MARKDOWN.render(save_text(result, tmp_path / "r.md"))).rows
    assert " ".join(row) in " ".join(save_text(result, tmp_path / "r.txt").split())
    result.save(tmp_path / "r.tex")
    assert " ".join(row) in " ".join(compile_latex(tmp_path / "r.tex")[1].split())
    result.save(tmp_path / "r.svg")
    assert {"137.1", "80.0%", "420"} <= {*read_svg_texts(tmp_path / "r.svg")}

    exact = result["leaderboard"]["uph"][0]
    assert (
        json.loads(save_text(result, tmp_path / "r.json"))["tables"]["leaderboard"][0]["uph"]
        == exact
    )
    result.save(tmp_path / "r.csv")
    assert float(read_csv_rows(tmp_path / "r.csv")[0]["uph"]) == exact
    result.save(tmp_path / "r.xlsx")
    header, first, _ = openpyxl.load_workbook(tmp_path / "r.xlsx")["leaderboard"].values
    assert first[header.index("uph")] == pytest.approx(exact, rel=1e-15)


def test_labels_are_escaped_in_html_and_markdown(markup_report, tmp_path):
    for html, scripts in [
        (save_text(markup_report, tmp_path / "r.html"), 5),
        (markup_report._repr_html_(), 0),
        (MARKDOWN.render(save_text(markup_report, tmp_path / "r.md")), 0),
    ]:
        page = ParsedPage(html)
        assert {*MARKUP_LABELS} <= {cell for row in page.rows for cell in row}
        assert [tag for tag, _ in page.tags].count("script") == scripts
        assert not any("onerror" in attributes for _, attributes in page.tags)


def test_labels_are_escaped_in_text(markup_report, tmp_path):
    text = save_text(markup_report, tmp_path / "r.txt")
    assert all(label in text for label in MARKUP_LABELS[1:5])


def test_labels_are_escaped_in_spreadsheets(markup_report, tmp_path):
    markup_report.save(tmp_path / "r.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "r.xlsx")
    assert workbook.sheetnames == ["about", *markup_report.tables]
    cells = [cell for sheet in workbook for row in sheet for cell in row]
    assert {*MARKUP_LABELS} <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" for cell in cells)
    markup_report.save(tmp_path / "leaderboard.csv")
    policies = {row["policy"] for row in read_csv_rows(tmp_path / "leaderboard.csv")}
    assert policies == {*MARKUP_LABELS[:5], "'=1+1"} - {"=1+1"}


def test_labels_are_escaped_in_figures(markup_report, tmp_path):
    for suffix in ("svg", "pdf"):
        markup_report.save(tmp_path / f"leaderboard.{suffix}")
    assert {*MARKUP_LABELS[:5]} <= {*read_svg_texts(tmp_path / "leaderboard.svg")}
    printed = run_program("pdftotext", tmp_path / "leaderboard.pdf", "-")
    assert all(label in printed for label in MARKUP_LABELS[1:5])


def test_labels_are_escaped_in_latex(markup_report, tmp_path):
    markup_report.save(tmp_path / "r.tex")
    log, text = compile_latex(tmp_path / "r.tex")
    assert "Missing character" not in log
    assert all(
        label in text
        for label in [MARKUP_LABELS[0], "b & 50%", "=1+1", "[red]", "π0.5", r"\input{x}"]
    )


def test_latex_escapes_every_character(tmp_path):
    characters = "".join(
        map(chr, [*range(0x250), *range(0x370, 0x400), *range(0x2000, 0x2210), 0x673A])
    )
    body = "\n\n".join(
        latex.escape_latex(characters[i : i + 9]) for i in range(0, len(characters), 9)
    )
    source = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(source, encoding="utf-8")
    log, text = compile_latex(tmp_path / "all.tex")
    assert "Missing character" not in log
    assert "[U+673A]" in text


@settings(max_examples=300)
@given(st.text("ab1 _*`[]()<>&;#|\\~!-+.:=^$\n", min_size=1, max_size=8).filter(str.strip))
def test_markdown_escaping_round_trips(text):
    written, expected = markdown.escape_markdown(text), escape_control_characters(text).strip()
    assert ParsedPage(MARKDOWN.render(f"| h |\n| - |\n| {written} |\n")).rows[1] == [expected]
    item = ParsedPage(MARKDOWN.render(f"- {written}\n"))
    assert ([tag for tag, _ in item.tags], item.text.strip()) == (["ul", "li"], expected)


def test_publication_tables(tmp_path):
    steps = build_step_study(0, policies="pq", effects=dict.fromkeys(CATEGORIES[:2], 2.0), tasks=2)
    result = robotally.report(steps)
    rows = ParsedPage(MARKDOWN.render(save_text(result, tmp_path / "r.md"))).rows
    assert any(
        row[:8]
        == ["Policy", "Camera", "Robot", "Language", "Light", "Background", "Noise", "Layout"]
        for row in rows
    )
    header = next(row for row in rows if row[:3] == ["Perturbation", "Model", "TSR"])
    row = next(row for row in rows if row[:2] == [CATEGORIES[0], "q"])
    where = {"policy": "q", "condition": CATEGORIES[0]}
    rate = result["robustness.success"].filter(**where).row(0, named=True)
    jerk = result["robustness.shifts"].filter(**where, metric="jerk_mean").row(0, named=True)
    assert row[2] == f"{rate['rate']:.1%} ({rate['successes']}/{rate['episodes']})"
    assert row[header.index("Mean jerk")] == f"{jerk['change_pct']:+.1f}%* (2/2)"

    result.save(tmp_path / "{name}.tex")
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    paper += r"\input{robustness.typical-behaviour}\input{success.libero-plus}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    assert "TSR" in compile_latex(tmp_path / "paper.tex")[1]


def test_charts_are_valid_altair(item_report, step_report):
    kinds = {
        name: chart
        for r in (item_report, step_report)
        for name, chart in r.charts.items()
        if not re.search("_[2-9]$", name)
    }
    assert {"throughput.leaderboard", "robustness.task_spreads", "items.curves"} <= {*kinds}
    for chart in kinds.values():
        chart.to_dict(validate=True)


@pytest.mark.parametrize(
    ("analysis", "options", "figures"),
    [
        ("success", {}, ["success", "conditions", "outcomes"]),
        ("motion", {"by": "condition"}, ["motion"]),
        ("robustness", {}, ["shifts", "task_changes"]),
        ("compare", {"metric": "jerk_mean"}, ["differences"]),
        ("items", {"by": "condition"}, ["curves"]),
        ("check", {}, []),
    ],
)
def test_every_analysis_renders_every_format(analysis, options, figures, tmp_path):
    steps = build_step_study(0, policies="pq", effects={"noise": 2.0}, tasks=2, episodes=6)
    result = getattr(robotally, analysis)(steps, **options)
    assert list(result.charts) == figures
    assert result.findings[0] in ParsedPage(save_text(result, tmp_path / "r.html")).text
    assert len([tag for tag, _ in ParsedPage(result._repr_html_()).tags if tag == "img"]) == len(
        figures
    )
    for suffix in ("md", "tex", "xlsx", "csv"):
        result.save(tmp_path / f"r.{suffix}")


def test_plan_renders_without_episodes(tmp_path):
    result = robotally.plan(rates=(0.3, 0.9))
    text = ParsedPage(save_text(result, tmp_path / "r.html")).text
    assert result.findings[0] in text
    assert "0 episodes" not in text
    with raises_input_error("nothing_to_write"):
        result.save(tmp_path / "r.png")


def test_single_table_output_lists_other_tables(cli, tmp_path):
    ARTICLE.write_csv(tmp_path / "runs.csv")
    stderr = cli("throughput", "runs.csv", "-o", "out.csv", cwd=tmp_path).stderr
    assert "classes and outcomes" in stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "runs.csv"]


def test_file_name_selects_figures(tmp_path):
    result = robotally.throughput(ARTICLE)
    result.save(tmp_path / "outcomes.svg")
    assert "How episodes ended" in read_svg_texts(tmp_path / "outcomes.svg")
    result.save(tmp_path / "fig-{name}.png")
    files = sorted(tmp_path.glob("*.png"))
    assert [file.name for file in files] == ["fig-leaderboard.png", "fig-outcomes.png"]
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files)


@pytest.mark.parametrize(
    "name", ["classes.csv", "{name}.csv", "link.csv", "r.docx", "{name}.html", "no/r.md"]
)
def test_rejected_output_changes_no_file(name, tmp_path):
    ARTICLE.write_csv(tmp_path / "classes.csv")
    (tmp_path / "link.csv").symlink_to("classes.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(robotally.InputError):
        robotally.throughput(tmp_path / "classes.csv").save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_interrupted_output_keeps_existing_files(tmp_path, monkeypatch):
    def render_or_interrupt(table):
        if "outcome" in table.columns:
            raise KeyboardInterrupt
        return b"old\nnew"

    (tmp_path / "leaderboard.csv").write_text("old")
    monkeypatch.setattr("robotally.renderers.spreadsheet.render_csv", render_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        robotally.throughput(ARTICLE).save(tmp_path / "{name}.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "leaderboard.csv": "old"
    }


def test_documents_include_input_hashes(tmp_path):
    ARTICLE.write_csv(tmp_path / "runs.csv")
    digest = hashlib.sha256((tmp_path / "runs.csv").read_bytes()).hexdigest()
    result = robotally.throughput(tmp_path / "runs.csv")
    for suffix in ("html", "md", "tex", "json"):
        assert digest in save_text(result, tmp_path / f"r.{suffix}")


def test_page_is_independent_of_the_bundle_cache(tmp_path, monkeypatch):
    result = robotally.throughput(ARTICLE)
    cached = [save_text(result, tmp_path / "r.html") for _ in range(2)]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "r.html" / "impossible"))
    assert cached == [save_text(result, tmp_path / "s.html")] * 2


def test_only_figures_import_altair(tmp_path):
    ARTICLE.write_csv(tmp_path / "runs.csv")
    code = (
        "import robotally, sys; result = robotally.report('runs.csv'); repr(result)\n"
        "for suffix in ('md', 'tex', 'csv', 'xlsx', 'json', 'txt'): result.save(f'r.{suffix}')\n"
        "assert not {'altair', 'vl_convert'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("policies", "classes"), [(200, 3), (2, 10_000)])
def test_large_study_gives_a_small_page_with_every_row(policies, classes, tmp_path):
    names = [[f"{kind}{i}" for i in range(n)] for kind, n in [("p", policies), ("c", classes)]]
    result = robotally.report(build_item_runs(*names, runs=2))
    html = save_text(result, tmp_path / "r.html")
    assert len(html.encode()) < 3.2e6
    assert ParsedPage(html).tables["views"]["throughput"][-1]["rowCount"] == policies * classes


def test_text_output_has_every_row(tmp_path):
    runs = pl.DataFrame({"policy": [f"p{n:03}" for n in range(120)], "success": True})
    text = save_text(robotally.success(runs), tmp_path / "r.txt")
    assert "more rows" not in text
    assert all(f"\n{name} " in text for name in runs["policy"])


def test_command_lists_written_files(cli, tmp_path):
    (tmp_path / "runs.csv").write_text("policy,success\nact,1\nact,0\n")
    process = cli("success", "runs.csv", "-o", "t-{name}.csv", cwd=tmp_path)
    written = sorted(f"Wrote {path.name}" for path in tmp_path.glob("t-*.csv"))
    assert len(written) > 1
    assert sorted(process.stderr.splitlines()) == written
