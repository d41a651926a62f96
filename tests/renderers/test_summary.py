import polars as pl
from markdown_it import MarkdownIt
from support.documents import ParsedPage


def test_summary_of_a_failed_gate_lists_the_tasks_that_regressed(cli, tmp_path):
    successes = {"old": {"a|b": 48, "c": 45, "d": 40}, "new": {"a|b": 15, "c": 44, "d": 42}}
    rows = [
        (policy, task, index, index < count)
        for policy, counts in successes.items()
        for task, count in counts.items()
        for index in range(50)
    ]
    runs = pl.DataFrame(rows, ["policy", "task", "episode", "success"], orient="row")
    runs.write_csv(tmp_path / "runs.csv")
    gate = ["--policies", "new", "old", "--not-worse-by", "5%"]
    cli("compare", "runs.csv", *gate, "--summary", "summary", cwd=tmp_path, status=1)
    text = (tmp_path / "summary").read_text("utf-8")
    table = ParsedPage(MarkdownIt().enable("table").render(text)).rows
    assert [(row[0], row[-1]) for row in table[1:]] == [("a|b", "yes"), ("c", "no")]
    assert len(text.splitlines()) < 25


def test_summary_of_a_report_has_its_main_table(item_report):
    assert "| Units/hour |" in item_report.to_summary()
