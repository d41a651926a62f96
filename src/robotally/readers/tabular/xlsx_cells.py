"""Restore what an XLSX worksheet displays and fastexcel omits: errors, h:mm times and merges."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from robotally.readers.parsing.values import WORKBOOK_TIME

_BUILT_IN_SHORT_TIME = "20"  # h:mm, which a spreadsheet applies when someone types 3:45
_SHORT_TIME_CODE = re.compile(r"(?i)\[?hh?\]?:mm(?:;@)?")
_REFERENCE = re.compile(rb'\br="([A-Z]{1,3})(\d{1,7})"')
_ERROR_CELL = re.compile(
    rb'<(?:\w+:)?c ([^>]{0,200}?\bt="e"[^>/]{0,200})>.{0,2000}?v>(#[^<]{1,20})<', re.DOTALL
)
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"')


class XlsxCells:
    """The styles and the worksheet members of an open XLSX `archive`."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        creators = self._find_elements("docProps/core.xml", "{*}creator")
        self.author = creators[0].text if creators else None
        targets = {
            link.get("Id"): link.get("Target", "")
            for link in self._find_elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        }
        self._members = {
            sheet.get("name"): f"xl/{targets[value].removeprefix('/').removeprefix('xl/')}"
            for sheet in self._find_elements("xl/workbook.xml", "{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in targets
        }
        format_ids = {_BUILT_IN_SHORT_TIME} | {
            number_format.get("numFmtId", "")
            for number_format in self._find_elements("xl/styles.xml", "{*}numFmts/{*}numFmt")
            if _SHORT_TIME_CODE.fullmatch(number_format.get("formatCode", ""))
        }
        styles = self._find_elements("xl/styles.xml", "{*}cellXfs/{*}xf")
        self._short_time_styles = [
            b"%d" % index
            for index, style in enumerate(styles)
            if style.get("numFmtId") in format_ids
        ]

    def restore_cells(self, worksheet: str, grid: pl.DataFrame, first_column: int) -> pl.DataFrame:
        """Return `grid`, whose first cell is in row 0 and `first_column`, as it is displayed."""
        member = self._members.get(worksheet, "")
        if member not in self._archive.namelist():
            return grid
        xml = self._archive.read(member)
        columns: dict[int, list[str | None]] = {}

        def get_cells(letters: bytes) -> list[str | None]:
            index = parse_column_letters(letters) - first_column
            if 0 <= index < grid.width and index not in columns:
                columns[index] = grid.to_series(index).to_list()
            return columns.get(index, [])

        for letters, rows in self._find_short_times(xml).items():
            cells = get_cells(letters)
            for row in rows:
                text = (cells[row] or "") if row < len(cells) else ""
                if WORKBOOK_TIME.match(text) and text.endswith(":00"):
                    cells[row] = text[11:16]
        for letters, row, text in _find_errors(xml):
            if row < len(cells := get_cells(letters)):
                cells[row] = text
        remaining = grid.height * grid.width  # bounds the work that overlapping ranges can cause
        for letters, first, last in _MERGED_RANGE.findall(xml):
            cells = get_cells(letters)
            rows_below = range(max(int(first), 1), min(int(last), len(cells)))
            if rows_below and (remaining := remaining - len(rows_below)) >= 0:
                cells[rows_below.start : rows_below.stop] = [cells[rows_below.start - 1]] * len(
                    rows_below
                )
        return grid.with_columns(
            pl.Series(grid.columns[index], cells, pl.String) for index, cells in columns.items()
        )

    def _find_short_times(self, xml: bytes) -> dict[bytes, list[int]]:
        rows_by_column = defaultdict(list)
        if styles := b"|".join(self._short_time_styles):
            for tag in re.finditer(
                rb'<(?:\w+:)?c [^>]{0,200}?\bs="(?:%s)"[^>]{0,200}' % styles, xml
            ):
                if reference := _REFERENCE.search(tag[0]):
                    rows_by_column[reference[1]].append(max(int(reference[2]) - 1, 0))
        return rows_by_column

    def _find_elements(self, member: str, selector: str) -> list[ElementTree.Element]:
        if member not in self._archive.namelist():
            return []
        return ElementTree.fromstring(self._archive.read(member)).findall(selector)


def parse_column_letters(letters: bytes) -> int:
    """Return the 0-based index of a column such as b"AB"."""
    return int(sum((code - 64) * 26**power for power, code in enumerate(reversed(letters)))) - 1


def _find_errors(xml: bytes) -> Iterator[tuple[bytes, int, str]]:
    for attributes, text in _ERROR_CELL.findall(xml) if b't="e"' in xml else []:
        if reference := _REFERENCE.search(attributes):
            yield reference[1], max(int(reference[2]) - 1, 0), text.decode()
