"""The label file: stored samples, interrupted writes and edits by hand."""

from pathlib import Path

import pytest
from support.diagnostics import raises_input_error

import robotally
from robotally.storage.labels import LabelEntry, LabelFile

STORED = Path(__file__).parents[1] / "stored" / "labels-v1"
CONTENT = (STORED / "runs.rtlabels").read_bytes()
ENTRY = LabelEntry(policy="act", suite="all", task="all", condition="baseline", episode="9")


def open_content(directory, content):
    (directory / "labels.rtlabels").write_bytes(content)
    return LabelFile(directory / "labels.rtlabels")


def test_version_1_is_read():
    table = robotally.read(STORED / "runs.csv", labels=STORED / "runs.rtlabels").table
    assert table.select("outcome", "score", "failure_mode", "note").rows() == [
        ("success", None, None, None),
        ("failure", 0.25, "slipped", "über the edge"),
        ("unlabelled", None, None, None),
    ]


def test_write_interrupted_at_any_byte_loses_no_earlier_entry(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    start = CONTENT.rindex(b"\n", 0, -1)
    expected = open_content(tmp_path, CONTENT[:start]).entries | {ENTRY.identity: ENTRY}
    for size in range(start, len(CONTENT) - 1):
        label_file = open_content(tmp_path, CONTENT[:size])
        assert label_file.has_incomplete_line == (size > start + 1)
        label_file.append_entry(ENTRY)
        assert LabelFile(label_file.path).entries == expected


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf" + CONTENT, CONTENT.replace(b"\n", b"\r\n\r\n"), CONTENT.strip(), CONTENT * 2],
    ids=["bom", "crlf", "no final newline", "concatenated"],
)
def test_file_saved_by_an_editor_gives_the_same_entries(tmp_path, content):
    assert open_content(tmp_path, content).entries == LabelFile(STORED / "runs.rtlabels").entries


@pytest.mark.parametrize(
    ("content", "code", "row"),
    [
        (CONTENT.replace(b'"success"', b'"good"'), "invalid_label_file", 2),
        (CONTENT.replace(b'"outcome"', b'"outcom"'), "invalid_label_file", 2),
        (CONTENT.partition(b"\n")[2], "invalid_label_file", 1),
        (b"episode,outcome", "invalid_label_file", 1),
        (CONTENT.decode().encode("utf-16"), "invalid_label_file", 1),
        (CONTENT.replace(b'"version":1', b'"version":2'), "unsupported_version", None),
    ],
    ids=["value", "key", "no header", "sheet", "utf-16", "version"],
)
def test_invalid_file_is_refused_with_its_row(tmp_path, content, code, row):
    with pytest.raises(robotally.InputError) as error:
        open_content(tmp_path, content)
    assert (error.value.code, error.value.row) == (code, row)


def test_second_writer_is_refused(tmp_path):
    first, second = (LabelFile(tmp_path / "labels.rtlabels") for _ in range(2))
    first.append_entry(ENTRY)
    with raises_input_error("label_file_changed"):
        second.append_entry(ENTRY)
    assert LabelFile(first.path).entries == {ENTRY.identity: ENTRY}
