"""XLSX, XLS and ODS workbooks."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import fastexcel
import polars as pl

from robotally.core.errors import InputError
from robotally.readers.options import SourceOptions
from robotally.readers.tabular.header import build_grid_table
from robotally.readers.tabular.table import Table, check_column_count
from robotally.readers.tabular.xlsx_cells import XlsxCells, parse_column_letters

MAX_UNPACKED_BYTES = 500_000_000
MAX_CELL_COUNT = 25_000_000

_DECODING_ERRORS = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    OSError,
    RuntimeError,
    UnicodeError,
    NotImplementedError,
)


def open_workbook(path: Path, options: SourceOptions) -> list[Table]:
    """Return a table for each worksheet of `path` that has cells."""
    try:
        if not zipfile.is_zipfile(path):
            return _read_worksheets(path, options, None)
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path)
            is_xlsx = "xl/workbook.xml" in archive.namelist()
            return _read_worksheets(path, options, XlsxCells(archive) if is_xlsx else None)
    except _DECODING_ERRORS as error:
        reason = str(error).partition("\n")[0][:200]
        cause = f"The file is corrupt, encrypted or not a workbook ({reason})."
        remedy = "Open it and save it again as XLSX or CSV."
        raise InputError(cause, remedy, path, code="corrupt_file") from error


def _read_worksheets(path: Path, options: SourceOptions, cells: XlsxCells | None) -> list[Table]:
    workbook = fastexcel.read_excel(path.read_bytes())
    tables = []
    for name in workbook.sheet_names:
        worksheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if not worksheet.height:
            continue
        if worksheet.visible != "visible":
            empty = Table(path, "workbook", pl.LazyFrame(), [], name)
            tables.append(replace(empty, skip_reason="The worksheet is hidden."))
            continue
        check_column_count(worksheet.width, path)
        grid = worksheet.to_polars()
        if cells is not None:
            grid = cells.restore_cells(name, grid, worksheet.available_columns()[0].absolute_index)
        table = build_grid_table(grid, path, "workbook", options)
        is_own_output = cells is not None and cells.author == "robotally"
        tables.append(replace(table, worksheet=name, is_own_output=is_own_output))
    if sum(not table.skip_reason for table in tables) == 1:
        return [table if table.skip_reason else replace(table, worksheet="") for table in tables]
    return tables


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """A small file can unpack to gigabytes, or imply a huge grid through one distant cell."""
    remedy = "Delete stray cells, or save the worksheet of runs as CSV."
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        cause = f"The workbook unpacks to over {MAX_UNPACKED_BYTES:,} bytes."
        raise InputError(cause, remedy, path, code="file_too_large")
    for member in archive.namelist():
        if "worksheets/" in member and member.endswith(".xml"):
            cell_count = _count_xlsx_cells(archive.read(member))
        else:
            cell_count = _count_ods_cells(archive.read(member)) if member == "content.xml" else 0
        if cell_count > MAX_CELL_COUNT:
            cause = f"A worksheet spans over {MAX_CELL_COUNT:,} cells."
            raise InputError(cause, remedy, path, code="too_many_cells")


def _count_xlsx_cells(xml: bytes) -> int:
    filled_cell = rb'<(?:\w+:)?c [^>]{0,80}?\br="([A-Z]{1,3})\d+"[^>/]{0,200}>'
    letters = set(re.findall(filled_cell, xml))
    rows = re.findall(rb'<(?:\w+:)?row [^>]{0,200}?r="(\d{1,10})"[^>/]{0,400}>', xml)
    width = max(map(parse_column_letters, letters), default=-1) + 1
    return width * max(map(int, rows), default=0)


def _count_ods_cells(xml: bytes) -> int:
    height = width = row_count = 0
    for row in xml.split(b"<table:table-row")[1:]:
        row_count += _parse_repeat_count(row.partition(b">")[0], b"rows")
        if b"value-type" in row:
            cells = row[: row.rfind(b"value-type")].split(b"<table:table-cell")
            filled = [*cells[1:-1], row.split(b"<table:table-cell")[len(cells) - 1]]
            width = max(width, sum(_parse_repeat_count(cell, b"columns") for cell in filled))
            height = row_count
        if b"</table:table>" in row:
            row_count = 0
    return height * width


def _parse_repeat_count(tag: bytes, axis: bytes) -> int:
    match = re.search(rb'number-%s-repeated="(\d{1,18})' % axis, tag)
    return int(match[1]) if match else 1
