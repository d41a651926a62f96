"""Large and wide results fit a page and a terminal."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import build_item_runs, compile_latex, run_program
from support.simulate import build_step_study

import robotally
from robotally.document.names import shorten_labels
from robotally.renderers.terminal import render_text

POLICIES = [f"lab/pi05-libero-finetuned-lora-rank-32-step-{1000 * index}" for index in range(1, 16)]
TASK = "pick_up_the_black_bowl_number_{}_and_place_it_on_the_plate"


def get_min_font_size(pdf_path):
    xml = run_program("pdftohtml", "-xml", "-stdout", "-zoom", "3", "-i", pdf_path)
    return min(map(int, re.findall(r'<fontspec [^>]*size="(\d+)"', xml))) / 3


def test_latex_of_many_policies_and_tasks_is_legible(tmp_path):
    runs = build_item_runs(POLICIES, [TASK.format(index) for index in range(90)], runs=2)
    robotally.report(runs).save(tmp_path / "report.tex")
    log, text = compile_latex(tmp_path / "report.tex")
    assert not re.search(r"Overfull \\hbox \(\d\d", log)
    assert get_min_font_size(tmp_path / "report.pdf") >= 7
    assert all(re.search(rf"\b{1000 * index}\b", text) for index in range(1, 16))
    assert all("Policy" in page for page in text.split("\f") if "By class (continued)" in page)


def test_publication_table_is_not_scaled_down(tmp_path):
    steps = build_step_study(0, policies="pq", effects={"Background Textures": 2.0}, tasks=2)
    robotally.robustness(steps).save(tmp_path / "{name}.tex")
    source = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(source + r"\input{typical-behaviour}\end{document}")
    compile_latex(tmp_path / "paper.tex")
    assert get_min_font_size(tmp_path / "paper.pdf") >= 7
    assert r"\newlabel{tab:typical-behaviour}" in (tmp_path / "paper.aux").read_text()


def test_long_legend_does_not_widen_a_figure(tmp_path):
    widths = []
    for policies in (list("abcdef"), POLICIES[:6]):
        robotally.throughput(build_item_runs(policies, "xy")).save(tmp_path / "classes.svg")
        widths.append(float(ElementTree.parse(tmp_path / "classes.svg").getroot().get("width")))
    assert widths[1] <= 1.1 * widths[0]


@pytest.mark.parametrize("width", [64, 80, 120])
def test_terminal_respects_width_and_keeps_names_whole(width):
    tasks = [TASK.format(index) for index in range(2)]
    result = robotally.throughput(build_item_runs(POLICIES[:3], tasks), by="task")
    text = render_text(result.document, width)
    assert max(map(len, text.splitlines())) <= width
    leaderboard = text[text.index("Leaderboard") : text.index("Effect of")]
    assert all(name in leaderboard for name in [*POLICIES[:3], *tasks])
    assert text.count("lab/") == len(re.findall(r"lab/\S+step-\d000", text))


def test_command_respects_columns_variable(cli, tmp_path, monkeypatch):
    build_item_runs("ab", "xy").write_csv(tmp_path / "runs.csv")
    monkeypatch.setenv("COLUMNS", "45")
    text = cli("throughput", "runs.csv", cwd=tmp_path).stdout.partition("\nNext")[0]
    assert 35 < max(map(len, text.splitlines())) <= 45


def test_shared_words_are_elided():
    assert list(shorten_labels([TASK.format(1), TASK.format(12), "short"]).values()) == [
        "…1…",
        "…12…",
    ]


@given(
    st.lists(
        st.lists(st.sampled_from(["pick_up_", "the bowl ", "a", "-"]), max_size=9).map("".join)
    )
)
def test_shortened_labels_stay_distinct(labels):
    short_labels = shorten_labels(labels)
    assert len({*short_labels.values()}) == len(short_labels)
    assert all(label.strip("…") for label in short_labels.values())
