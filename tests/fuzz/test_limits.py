"""The command rejects a file that exceeds a stated limit, within 2 GB of memory."""

import resource
import zipfile

import openpyxl
import pytest

MAX_DATA_BYTES = 2_000_000_000


def write_distant_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "policy", 1
    book.save(path)


def write_repeated_cells(path):
    cell = '<table:table-cell table:number-columns-repeated="9000" office:value-type="float"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml", f'<table:table-row table:number-rows-repeated="900000">{cell}'
        )


def write_zip_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(51):
            member.write(b" " * 10_000_000)


def create_sparse_writer(start, size):
    def write(path):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return write


OVERSIZED_FILES = {
    "far.xlsx": (write_distant_cell, "spans over"),
    "far.ods": (write_repeated_cells, "spans over"),
    "expanding.xlsx": (write_zip_bomb, "unpacks to over"),
    "wide.csv": (
        lambda path: path.write_text(",".join(map(str, range(300_000))) + "\n1"),
        "columns",
    ),
    "line.csv": (create_sparse_writer(b"policy,success\n", 3_000_000_000), "not a table|line"),
    "recoded.csv": (
        create_sparse_writer("policy,success\nA,1\n".encode("utf-16") * 60_000, 600_000_000),
        "must be in UTF-8",
    ),
    "deep.jsonl": (
        lambda path: path.write_text('{"a":' * 500_000 + "1" + "}" * 500_000),
        "nests deeper",
    ),
    "large.jsonl": (create_sparse_writer(b'{"policy": "A"}\n', 3_000_000_000), "exceeds the limit"),
    "many.csv": (lambda path: path.write_text("policy,success\np,1/999999999"), "counts over"),
    "robotally.toml": (create_sparse_writer(b"", 3_000_000_000), "exceeds the limit"),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES))


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_within_the_memory_limit(cli, tmp_path, name):
    write, cause = OVERSIZED_FILES[name]
    write(tmp_path / name)
    message = cli("success", tmp_path / name, status=2, preexec_fn=limit_memory).stderr
    assert name in message and any(words in message for words in cause.split("|")), message
