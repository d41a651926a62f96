"""Markdown tables."""

import pytest
from support.diagnostics import raises_input_error
from support.write_results import count_successes, write_text

from robotally.readers.pipeline import read

TRIALS = "| Trial | Result |\n|--|:-:|\n| 1 | **pass** |\n| 2 | ~~pass~~ `fail` |\n| 3 | pass |\n"
COUNTS = "| Policy | Successes | Trials |\n|-|-|-|\n| act | 2 | 3 |\n"


def test_markup_and_other_tables_are_ignored(tmp_path):
    setup = "| Trial | Result |\n|-|-|\n| 1 | The wrist camera was loose |\n"
    text = f"# Report\n\n{setup}\n{TRIALS}\n{COUNTS}\n```\n{TRIALS}```\n"
    assert count_successes(read(write_text(tmp_path / "act/a.md", text))) == {"act": (2, 3)}


def test_tables_under_headings_are_not_pooled(tmp_path):
    text = f"## ACT\n\n{TRIALS}\n## DP\n\n{TRIALS.replace('3 | pass', '3 | fail')}"
    assert count_successes(read(write_text(tmp_path / "a.md", text))) == {
        "ACT": (2, 3),
        "DP": (1, 3),
    }


def test_invalid_cell_names_its_line(tmp_path):
    path = write_text(tmp_path / "a.md", "# Trials\n\n" + TRIALS.replace("3 | pass", "3 | maybe"))
    with pytest.raises(ValueError, match="maybe") as error:
        read(path)
    assert (str(error.value.file), error.value.row) == (str(path), 7)


def test_document_without_results_raises(tmp_path):
    with raises_input_error("no_result_table"):
        read(write_text(tmp_path / "README.md", "# Robot\n"))
